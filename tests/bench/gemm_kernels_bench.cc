// Times every CUDA product kernel that suits a shape beside the one that is chosen and beside
// cuBLAS. These are the measurements behind the choice in kernels/cuda/gemm.cc.
//
//   gemm_kernels_bench M... > kernels.tsv
#include <exception>
#include <iostream>
#include <span>
#include <string>

#include "base/error.h"
#include "kernels/bench/gemm_bench.h"
#include "kernels/cuda/cuda_backend.h"

namespace reprofarm {
namespace {

constexpr const char* kDevice = "cuda:0";

// A name such as "split-32x64-8" gives the family and the rows of a tile.
bool Suits(const std::string& kernel, int64_t m) {
  const int64_t tile_rows = std::stoi(kernel.substr(kernel.find('-') + 1));
  if (kernel.starts_with("stream")) return m <= 2 * tile_rows && tile_rows < 2 * m;
  if (kernel.starts_with("split")) return m >= 8 && m <= 512;
  return m >= 32;
}

void Run(std::span<char*> row_counts) {
  const std::unique_ptr<Backend> backend = OpenCudaBackend(kDevice);
  const std::unique_ptr<Cublas> cublas = Cublas::Open(*backend);
  if (cublas == nullptr) throw Error(ErrorKind::kNotFound, "cuBLAS is not installed");
  std::cout << "# " << backend->info().model << "\nm\tn\tk\tkernel\tmicroseconds\n";
  for (const char* rows : row_counts) {
    for (const GemmShape& shape : LlamaShapes(std::stoll(rows))) {
      const auto print = [&](std::string_view name, double microseconds) {
        std::cout << Cat(shape.m, '\t', shape.n, '\t', shape.k, '\t', name, '\t') << microseconds
                  << '\n'
                  << std::flush;
      };
      print("vendor-bf16", TimeCublasGemm(*backend, *cublas, DType::kBf16, shape));
      print("vendor-fp32", TimeCublasGemm(*backend, *cublas, DType::kF32, shape));
      print("chosen", TimeOrderedGemm(*backend, shape));
      for (const std::string& kernel : ListGemmKernels(kDevice)) {
        if (!Suits(kernel, shape.m)) continue;
        print(kernel, TimeOrderedGemm(*OpenCudaBackend(kDevice, kernel), shape));
      }
    }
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
