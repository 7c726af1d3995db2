#include <iostream>
#include <nlohmann/json.hpp>

#include "agent/model/safetensors.h"
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/device_flags.h"
#include "kernels/multiplier.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

struct Operands {
  const StoredTensor& x;
  const StoredTensor& w;
  const StoredTensor* bias;
};

Operands FindOperands(const SafetensorsFile& file) {
  const auto bad = [&](const StoredTensor& tensor, const auto&... parts) {
    return BadInput(file.file().path().string(), ": tensor \"", tensor.name, "\" is ", tensor.type,
                    ' ', ShapeText(tensor.shape), "; ", parts...);
  };
  const StoredTensor& x = file.Get("x");
  const StoredTensor& w = file.Get("w");
  if (x.shape.size() != 2 || x.type != "F32") throw bad(x, "it must be F32 [M, K]");
  if (w.shape.size() != 2 || w.shape[1] != x.shape[1])
    throw bad(w, "it must be [N, ", x.shape[1], "], to match x");
  if (std::max({x.shape[0], w.shape[0], x.shape[1]}) > kMaxDimension) {
    throw bad(w, "M, N and K may be at most ", kMaxDimension);
  }
  const StoredTensor* bias = nullptr;
  for (const auto& [name, tensor] : file.tensors()) {
    if (name == "bias") {
      bias = &tensor;
    } else if (name != "x" && name != "w") {  // It may be a misspelt bias.
      std::cerr << Cat(Printable(bad(tensor, "it is ignored: only x, w and bias are read").what()),
                       '\n');
    }
  }
  if (bias != nullptr && bias->shape != Shape{w.shape[0]})
    throw bad(*bias, "it must be [", w.shape[0], "], to match w");
  return {.x = x, .w = w, .bias = bias};
}

std::vector<float> Multiply(Backend& backend, Multiplier& multiplier, const SafetensorsFile& file,
                            const Operands& operands) {
  const int64_t m = operands.x.shape[0];
  const int64_t n = operands.w.shape[0];
  const int64_t k = operands.w.shape[1];
  DeviceMatrix x(backend, m, k);
  x.Upload(file.ReadFloats(operands.x));
  DeviceWeights stored(backend, file.FloatType(operands.w), n, k);
  file.Upload(operands.w, backend, stored.view());
  const DeviceWeights w = multiplier.Prepare(std::move(stored));
  const Buffer scratch = backend.Allocate(multiplier.ScratchBytes(w.view(), m));
  std::optional<DeviceArray<float>> bias;
  if (operands.bias != nullptr) bias.emplace(backend, file.ReadFloats(*operands.bias));
  const DeviceMatrix y(backend, m, n);
  multiplier.Multiply(
      {.x = x.view(), .w = w.view(), .bias = bias ? bias->data() : nullptr, .y = y.view()},
      scratch.get());
  return y.Download();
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
    const SafetensorsFile file(input_);
    const Operands operands = FindOperands(file);
    if (!output_.empty()) CheckWritable(output_);
    if (Exists(output_) && std::filesystem::equivalent(input_, output_)) {
      throw BadInput("--out: ", output_, " is the input; name another file");
    }
    const std::unique_ptr<Backend> backend = device_.Open();
    const std::vector<float> y =
        Multiply(*backend, *OpenMultiplier(*backend, device_.arithmetic()), file, operands);
    const Shape shape = {operands.x.shape[0], operands.w.shape[0]};
    if (!output_.empty()) WriteSafetensors(output_, "y", shape, y);

    const std::string digest = Hex(Sha256::Of(BytesOf(y)));
    std::cout << (json_ ? JsonText(nlohmann::ordered_json{
                              {"digest", digest},
                              {"m", shape[0]},
                              {"n", shape[1]},
                              {"k", operands.x.shape[1]},
                              {"arithmetic", device_.arithmetic()},
                              {"architecture", backend->info().architecture}})
                        : Cat(digest, "  ", Printable(input_), '\n'));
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
