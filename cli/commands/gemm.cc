#include <iostream>
#include <nlohmann/json.hpp>

#include "agent/workloads/product_file.h"
#include "base/error.h"
#include "base/format/hex.h"
#include "base/format/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/device_flags.h"
#include "kernels/multiplier.h"
#include "proto/cases/case.h"
#include "report/json.h"

namespace reprofarm {
namespace {

std::vector<float> Multiply(OperationRunner runner, const ProductFile& file) {
  Product product = file.Load(runner);
  product.y = runner.NewMatrix(file.m(), file.n());
  runner.Run(product);
  return Download(runner.backend(), product.y);
}

class GemmCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "gemm",
            .summary = "Compute one product with no farm, and print its digest",
            .example = "reprofarm gemm in.safetensors --device cuda:0 --out y.safetensors"};
  }

  void Declare(Flags& flags) override {
    flags.Text("IN", "FILE", "Safetensors with x [M,K], w [N,K] and perhaps bias [N]", input_)
        .Required();
    device_.Declare(flags);
    device_.DeclareArithmetic(flags);
    flags.Text("--out", "FILE", "Write y [M,N] here, as safetensors", output_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const ProductFile file(input_);
    for (const std::string& warning : file.Warnings()) std::cerr << Cat(warning, '\n');
    if (!output_.empty()) CheckWritable(output_);
    if (Exists(output_) && std::filesystem::equivalent(input_, output_)) {
      throw BadInput("--out: ", output_, " is the input; name another file");
    }
    const std::unique_ptr<Backend> backend = device_.Open();
    const std::vector<float> y = Multiply(OperationRunner(*backend, device_.arithmetic()), file);
    const Shape shape = {file.m(), file.n()};
    if (!output_.empty()) WriteSafetensors(output_, "y", shape, y);

    const std::string digest = Hex(Sha256::Of(BytesOf(y)));
    nlohmann::ordered_json result{{"digest", digest},
                                  {"m", shape[0]},
                                  {"n", shape[1]},
                                  {"k", file.k()},
                                  {"arithmetic", device_.arithmetic()}};
    DescribeArchitecture(*backend, result);
    std::cout << (json_ ? JsonText(result) : Cat(digest, "  ", Printable(input_), '\n'));
    return ExitCode::kPass;
  }

 private:
  std::string input_;
  DeviceFlags device_;
  std::string output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeGemmCommand() { return std::make_unique<GemmCommand>(); }

}  // namespace reprofarm
