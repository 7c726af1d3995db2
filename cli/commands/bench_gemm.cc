#include <iostream>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/device_flags.h"
#include "cli/terminal.h"
#include "kernels/bench/gemm_bench.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kLargestDimension = int64_t{1} << 20;

struct Measurement {
  GemmShape shape;
  double ordered = 0;
  std::vector<std::pair<std::string, double>> peers;  // Each one's name and microseconds.
};

Measurement Measure(Backend& backend, Cublas* cublas, const GemmShape& shape) {
  Measurement measured{.shape = shape, .ordered = TimeOrderedGemm(backend, shape)};
  if (cublas == nullptr) return measured;
  measured.peers = {{"vendor-bf16", TimeCublasGemm(backend, *cublas, DType::kBf16, shape)},
                    {"vendor-fp32", TimeCublasGemm(backend, *cublas, DType::kF32, shape)}};
  return measured;
}

std::string FormatMeasurements(const std::vector<Measurement>& all, const DeviceInfo& device) {
  std::vector<std::vector<std::string>> rows = {
      {"M", "N", "K", "ordered", "TFLOP/s", "weights GB/s"}};
  for (const auto& [name, microseconds] : all.front().peers)
    rows[0].insert(rows[0].end(), {name, "our speed"});
  for (const auto& [shape, ordered, peers] : all) {
    const auto weights = static_cast<double>(shape.n * shape.k);
    std::vector<std::string> row = {
        Cat(shape.m),
        Cat(shape.n),
        Cat(shape.k),
        FormatMicroseconds(ordered),
        Fixed(2e-6 * weights * static_cast<double>(shape.m) / ordered, 2),
        Fixed(2e-3 * weights / ordered, 0)};
    for (const auto& [name, microseconds] : peers) {
      row.insert(row.end(),
                 {FormatMicroseconds(microseconds), Fixed(microseconds / ordered, 2) + "×"});
    }
    rows.push_back(row);
  }
  return Cat(device.model, " (", device.architecture, "), BF16 weights\n", FormatTable(rows));
}

std::string MeasurementsAsJson(const std::vector<Measurement>& all, const DeviceInfo& device) {
  Json rows = Json::array();
  for (const Measurement& measured : all) {
    const auto add = [&](const std::string& arithmetic, double microseconds) {
      rows.push_back({{"m", measured.shape.m},
                      {"n", measured.shape.n},
                      {"k", measured.shape.k},
                      {"arithmetic", arithmetic},
                      {"microseconds", microseconds}});
    };
    add(kOrderedArithmetic, measured.ordered);
    for (const auto& [name, microseconds] : measured.peers) add(name, microseconds);
  }
  return JsonText(
      Json{{"model", device.model}, {"architecture", device.architecture}, {"rows", rows}});
}

class BenchGemmCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "bench gemm",
            .summary = "Time the ordered product, beside cuBLAS on a GPU",
            .example = "reprofarm bench gemm --device cuda:0 --m 1,4096 --llama"};
  }

  void Declare(Flags& flags) override {
    device_.Declare(flags);
    const auto add_list = [&](const char* name, const char* help, std::vector<int64_t>& values) {
      flags
          .Add(name, "N,...", help,
               [&values](const std::string& text) {
                 values = ParseIntegers(text, 1, kLargestDimension);
               })
          .Default(Join(values, ","));
    };
    add_list("--m", "Rows of x", m_);
    add_list("--n", "Rows of w", n_);
    add_list("--k", "Columns of both", k_);
    flags.Switch("--llama", "Take N and K from Llama-3.1-8B's linear layers", llama_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const std::unique_ptr<Backend> backend = device_.Open();
    const std::unique_ptr<Cublas> cublas = Cublas::Open(*backend);
    if (backend->info().is_gpu && cublas == nullptr) {
      std::cerr << "cuBLAS was not found, so there is no peer; put its folder on LD_LIBRARY_PATH\n";
    }
    const std::vector<Measurement> all = MeasureAll(*backend, cublas.get());
    std::cout << (json_ ? MeasurementsAsJson : FormatMeasurements)(all, backend->info());
    return ExitCode::kPass;
  }

 private:
  std::vector<GemmShape> Shapes(int64_t m) const {
    if (llama_) return LlamaShapes(m);
    std::vector<GemmShape> shapes;
    for (const int64_t n : n_) {
      for (const int64_t k : k_) shapes.push_back({.m = m, .n = n, .k = k});
    }
    return shapes;
  }

  std::vector<Measurement> MeasureAll(Backend& backend, Cublas* cublas) const {
    ProgressLine line;
    std::vector<Measurement> all;
    for (const int64_t m : m_) {
      for (const GemmShape& shape : Shapes(m)) {
        line.Show(Cat("timing ", shape.m, 'x', shape.n, 'x', shape.k));
        all.push_back(Measure(backend, cublas, shape));
      }
    }
    return all;
  }

  DeviceFlags device_;
  std::vector<int64_t> m_ = {1, 8, 32, 128, 512};
  std::vector<int64_t> n_ = {4096};
  std::vector<int64_t> k_ = {4096};
  bool llama_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeBenchGemmCommand() { return std::make_unique<BenchGemmCommand>(); }

}  // namespace reprofarm
