// Times every CUDA product kernel that suits a shape beside the one that is chosen and beside
// cuBLAS. These are the measurements behind the choices in each arithmetic's gemm.cc in
// kernels/cuda/.
//
//   gemm_kernels_bench ordered|integer|block M... > kernels.tsv
#include <array>
#include <exception>
#include <functional>
#include <iostream>
#include <span>
#include <string>

#include "base/error.h"
#include "kernels/bench/gemm_bench.h"
#include "kernels/cuda/runtime/cuda_backend.h"

namespace reprofarm {
namespace {

constexpr const char* kDevice = "cuda:0";

// A name such as "split-32x64-8" gives the family and the rows of a tile.
int64_t TileRows(const std::string& kernel) {
  return std::stoi(kernel.substr(kernel.find('-') + 1));
}

bool Suits(const std::string& kernel, int64_t m) {
  const int64_t tile_rows = TileRows(kernel);
  if (kernel.starts_with("stream")) return m <= 4 * tile_rows && tile_rows < 2 * m;
  if (!kernel.starts_with("tiled")) return m >= tile_rows && m <= 16 * tile_rows;
  return m >= tile_rows;
}

// The linear layers of Llama-3.2-3B, Qwen3-4B and Llama-3.1-8B: QKV, O, gate and up, down, the
// head. Then two ragged ones.
constexpr std::array<WeightsShape, 17> kShapes = {{{5120, 3072},
                                                   {3072, 3072},
                                                   {16384, 3072},
                                                   {3072, 8192},
                                                   {128256, 3072},
                                                   {6144, 2560},
                                                   {2560, 4096},
                                                   {19456, 2560},
                                                   {2560, 9728},
                                                   {151936, 2560},
                                                   {6144, 4096},
                                                   {4096, 4096},
                                                   {28672, 4096},
                                                   {4096, 14336},
                                                   {128256, 4096},
                                                   {1000, 1000},
                                                   {50257, 768}}};

// One way to force a product, and the numbers of rows that it suits.
struct Variant {
  std::string name;
  CudaOptions options;
  std::function<bool(int64_t m)> suits;
};

std::vector<Variant> OrderedVariants() {
  std::vector<Variant> variants;
  for (const std::string& kernel : ListGemmKernels(kDevice)) {
    const auto suits = [kernel](int64_t m) { return Suits(kernel, m); };
    variants.push_back({kernel, {.gemm_kernel = kernel, .relays = false}, suits});
    if (kernel.starts_with("stream")) continue;
    variants.push_back({kernel + "+relay", {.gemm_kernel = kernel, .relays = true}, suits});
  }
  return variants;
}

std::vector<Variant> IntegerVariants() {
  std::vector<Variant> variants = {
      {"mma", {.integer_kernel = "mma"}, [](int64_t) { return true; }}};
  for (const std::string& kernel : ListIntegerKernels(kDevice)) {
    if (kernel.starts_with("mma")) continue;
    const auto suits = [rows = TileRows(kernel)](int64_t m) {
      return m > rows / 2 && m <= (rows < 32 ? 2 : 8) * rows;
    };
    for (const int splits : {1, 2, 4}) {
      variants.push_back(
          {Cat(kernel, '/', splits), {.integer_kernel = kernel, .integer_splits = splits}, suits});
    }
  }
  return variants;
}

std::vector<Variant> BlockVariants() {
  std::vector<Variant> variants = {{"mma", {.block_kernel = "mma"}, [](int64_t) { return true; }}};
  for (const std::string& kernel : ListBlockKernels(kDevice)) {
    if (kernel.starts_with("mma")) continue;
    const auto suits = [is_tall = TileRows(kernel) > 64](int64_t m) {
      return is_tall ? m > 64 : m <= 256;
    };
    variants.push_back({kernel, {.block_kernel = kernel}, suits});
  }
  return variants;
}

std::vector<Variant> VariantsOf(const std::string& arithmetic) {
  if (arithmetic == "ordered") return OrderedVariants();
  if (arithmetic == "integer") return IntegerVariants();
  if (arithmetic == "block") return BlockVariants();
  throw BadInput("name ordered, integer or block first");
}

void Run(std::span<char*> arguments) {
  const std::string ours = arguments.empty() ? "" : arguments.front();
  std::vector<int64_t> all_rows;
  for (const char* rows : arguments.subspan(1)) all_rows.push_back(std::stoll(rows));
  const std::unique_ptr<Backend> backend = OpenCudaBackend(kDevice);
  const std::vector<Variant> variants = VariantsOf(ours);
  std::cout << "# " << backend->info().model << "\nm\tn\tk\tkernel\tmicroseconds\n";
  for (const WeightsShape& shape : kShapes) {
    const auto measure = [&](std::string_view name, Backend& on, std::string_view arithmetic,
                             const std::vector<int64_t>& rows) {
      const std::vector<double> microseconds = TimeGemms(on, arithmetic, shape, rows);
      for (size_t i = 0; i < rows.size(); ++i) {
        std::cout << Cat(rows[i], '\t', shape.n, '\t', shape.k, '\t', name, '\t') << microseconds[i]
                  << '\n';
      }
    };
    measure("vendor-bf16", *backend, "vendor-bf16", all_rows);
    if (ours != "block") measure("vendor-fp32", *backend, "vendor-fp32", all_rows);
    measure("chosen", *backend, ours, all_rows);
    for (const Variant& variant : variants) {
      std::vector<int64_t> rows = all_rows;
      std::erase_if(rows, std::not_fn(variant.suits));
      if (rows.empty()) continue;
      measure(variant.name, *OpenCudaBackend(kDevice, variant.options), ours, rows);
    }
    std::cout.flush();
  }
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) {
  try {
    reprofarm::Run(std::span(argv, argc).subspan(1));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
