// The `tensor-*` products. One kernel rounds an operand into strips, and another multiplies tiles
// of 128 by 128. K is never split, so each sum is one chain in ascending k.
#include "kernels/cuda/runtime/discovery.h"
#include "kernels/cuda/tensor/stage.cuh"
#include "kernels/cuda/tensor/tensor_cores.h"
#include "kernels/tensor_cores/generations.h"

namespace reprofarm::cuda {
namespace {

constexpr int64_t kMostEncodingBlocks = 1 << 16;

// Where the chunks of a rounded operand go: [tile][strip][row of the tile], or else row-major.
struct Encoding {
  static Encoding InStrips(TensorType type, int64_t rows, int64_t columns, void* memory) {
    return {.data = static_cast<std::byte*>(memory),
            .rows = RoundUp(rows, kStageRows),
            .chunks = CeilDiv(columns * ElementBytes(type), kStripRowBytes) * kRowChunks,
            .is_in_strips = true};
  }

  __host__ __device__ int64_t Strips() const { return chunks / kRowChunks; }
  int64_t Bytes() const { return rows * chunks * kChunkBytes; }
  __device__ std::byte* Strip(int64_t tile, int64_t strip) const {
    return data + (tile * Strips() + strip) * kOperandStripBytes;
  }
  __device__ std::byte* Chunk(int64_t row, int64_t chunk) const {
    if (!is_in_strips) return data + (row * chunks + chunk) * kChunkBytes;
    return Strip(row / kStageRows, chunk / kRowChunks) +
           OffsetInStrip(row % kStageRows, chunk % kRowChunks);
  }

  std::byte* data;
  int64_t rows;
  int64_t chunks;  // In a row.
  bool is_in_strips;
};

// A thread rounds one chunk at a time.
template <TensorType kType>
__global__ void __launch_bounds__(kStageThreads) EncodeOperand(Tensor from, Encoding to) {
  constexpr int kElements = kChunkBytes / ElementBytes(kType);
  WaitForPreviousKernel();
  for (int64_t index = int64_t{blockIdx.x} * kStageThreads + threadIdx.x;
       index < to.rows * to.chunks; index += int64_t{gridDim.x} * kStageThreads) {
    const int64_t row = index / to.chunks;
    const int64_t chunk = index % to.chunks;
    *reinterpret_cast<uint4*>(to.Chunk(row, chunk)) = EncodeChunk<kType>([&](int i) {
      const int64_t column = chunk * kElements + i;
      return row < from.rows && column < from.columns ? from.Load(row, column) : 0.0F;
    });
  }
}

// Two stages are all that the shared memory of sm_75 holds.
constexpr int StagesOf(bool uses_wgmma) { return uses_wgmma ? 3 : 2; }

template <TensorType kType, bool kUsesWgmma, int kStages = StagesOf(kUsesWgmma)>
__global__ void __launch_bounds__(kStageThreads, 2)
    MultiplyTensorTiles(Encoding x, Encoding w, const float* bias, Matrix y) {
  extern __shared__ __align__(1024) std::byte stages[];
  WaitForPreviousKernel();
  const int64_t row_tile = blockIdx.x % (x.rows / kStageRows);
  const int64_t column_tile = blockIdx.x / (x.rows / kStageRows);
  const int strips = static_cast<int>(x.Strips());
  const auto load = [&](int strip) {
    std::byte* stage = stages + strip % kStages * kStageBytes;
    for (int i = threadIdx.x * kChunkBytes; strip < strips && i < kOperandStripBytes;
         i += kStageThreads * kChunkBytes) {
      StartCopy<kChunkBytes>(stage + i, x.Strip(row_tile, strip) + i);
      StartCopy<kChunkBytes>(stage + kOperandStripBytes + i, w.Strip(column_tile, strip) + i);
    }
    EndCopyGroup();
  };
  for (int strip = 0; strip < kStages - 1; ++strip) load(strip);

  StageSums sums;
#pragma unroll
  for (int i = 0; i < 4 * kStageRuns; ++i) {
    const int64_t n = column_tile * kStageRows + ColumnOfSum(i / 4, i % 4);
    sums[i / 4][i % 4] = bias != nullptr && n < y.columns ? bias[n] : 0.0F;
  }
#pragma unroll 1
  for (int strip = 0; strip < strips; ++strip) {
    AwaitCopyGroups<kStages - 2>();
    PublishToTensorCores();
    __syncthreads();
    load(strip + kStages - 1);
    MultiplyStage<kType, kUsesWgmma>(stages + strip % kStages * kStageBytes, sums);
  }
#pragma unroll
  for (int i = 0; i < 4 * kStageRuns; ++i) {
    const int64_t m = row_tile * kStageRows + RowOfSum(i % 4);
    const int64_t n = column_tile * kStageRows + ColumnOfSum(i / 4, i % 4);
    if (m < y.rows && n < y.columns) y.Row(m)[n] = Canonical(sums[i / 4][i % 4]);
  }
}

void EncodeInto(TensorType type, const Tensor& from, const Encoding& to, const Queue& queue) {
  const int64_t blocks = std::min(CeilDiv(to.rows * to.chunks, kStageThreads), kMostEncodingBlocks);
  if (blocks == 0) return;
  Launch(queue, WithType(type, [](auto it) { return &EncodeOperand<decltype(it)::value>; }),
         {dim3(blocks), kStageThreads}, from, to);
}

}  // namespace

// Code for an older architecture runs other instructions, which would give other bits.
void CudaTensorCores::Require(TensorType type) const {
  constexpr int kAmpere = 80;
  constexpr int kAda = 89;
  const GpuGeneration generation = GenerationOf(architecture_).value();
  RuleOf(generation, type);
  const bool has_code =
      ElementBytes(type) == 1
          ? (architecture_ == "sm_90" ? uses_wgmma_ : CompiledCapability() >= kAda)
          : CompiledCapability() >= kAmpere || !generation.has_bf16_and_tf32;
  if (has_code) return;
  throw Error(ErrorKind::kNotFound, "the code that this GPU runs has no ", NameOf(type),
              " instructions for ", architecture_, "; build for that architecture");
}

int64_t CudaTensorCores::ScratchBytes(TensorType type, int64_t m, const Tensor& w) const {
  return Encoding::InStrips(type, m, w.columns, nullptr).Bytes() +
         Encoding::InStrips(type, w.rows, w.columns, nullptr).Bytes();
}

void CudaTensorCores::Multiply(TensorType type, const Product& product, void* scratch) {
  if (product.y.Elements() == 0) return;
  const Encoding w = Encoding::InStrips(type, product.w.rows, product.w.columns, scratch);
  const Encoding x =
      Encoding::InStrips(type, product.x.rows, product.w.columns, w.data + w.Bytes());
  EncodeInto(type, product.w, w, queue_);
  EncodeInto(type, product.x.AsTensor(), x, queue_);
  const auto kernel = WithType(type, [&](auto it) {
    return uses_wgmma_ ? &MultiplyTensorTiles<decltype(it)::value, true>
                       : &MultiplyTensorTiles<decltype(it)::value, false>;
  });
  const size_t shared_bytes = StagesOf(uses_wgmma_) * kStageBytes;
  AllowSharedBytes(reinterpret_cast<const void*>(kernel), shared_bytes);
  Launch(queue_, kernel,
         {dim3(x.rows / kStageRows * (w.rows / kStageRows)), kStageThreads, shared_bytes}, x, w,
         product.bias, product.y);
}

void CudaTensorCores::Encode(TensorType type, const Tensor& from, int64_t columns, void* to) {
  EncodeInto(type, from,
             {.data = static_cast<std::byte*>(to),
              .rows = from.rows,
              .chunks = columns * ElementBytes(type) / kChunkBytes,
              .is_in_strips = false},
             queue_);
}

}  // namespace reprofarm::cuda
