// Takes a warp's queries through key blocks with mma.sync, on any GPU. The strips of a block, first
// those of its keys and then those of its values, come through a ring in shared memory.
#pragma once

#include "kernels/cuda/block/softmax.cuh"

namespace reprofarm::cuda {

// All kThreads threads of the block must make the same calls. Each kSharing warps have the same
// queries, and share out the runs of every product. Of a value's kStrips strips, the block takes
// kValueStrips; blockIdx.y says which, unless that is all.
template <int kStrips, int kValueStrips, int kHalves, int kThreads, int kSharing, int kSlots>
class KeyStrips {
 public:
  static constexpr int kQueries = kThreads / kWarpSize / kSharing * 8 * kHalves;
  static constexpr int kOwnKeyRuns = kKeyRuns / kSharing;
  static constexpr int kOwnStripRuns = kStripRuns / kSharing;

  __device__ static int Share() { return threadIdx.x / kWarpSize % kSharing; }

  __device__ static int FirstValueStrip() {
    return kValueStrips == kStrips ? 0 : blockIdx.y * kValueStrips;
  }

  struct Shared {
    std::byte ring[kSlots][kKeyStripBytes];
    std::byte queries[kStrips][kQueries * kStripRowBytes];
    KeyBlockScales scales[2];
  };

  __device__ static Query RoundOwnQuery(const AttentionInput& input, int key_head, int first,
                                        int end, int half, Shared& shared) {
    const int row = WarpRow() + 8 * half + threadIdx.x % kWarpSize / kQuad;
    return RoundQuery<kStrips>(input, key_head, first + row, end,
                               Share() == 0 ? shared.queries[0] : nullptr,
                               kQueries * kStripRowBytes, row);
  }

  // Starts to load `keys` keys of a sequence, from the key block at `start` on. The rest of the
  // last block reads as zeros.
  __device__ KeyStrips(const KvCache& cache, int key_head, TokenPlace start, int keys,
                       Shared& shared)
      : cache_(cache), key_head_(key_head), start_(start), keys_(keys), shared_(shared) {
#pragma unroll
    for (int i = 0; i < kSlots - 1; ++i) Start(i);
  }

  // Sums the dot products with the next block's keys, and returns that block's scales.
  __device__ const KeyBlockScales& MultiplyKeys(Sums (&dots)[kOwnKeyRuns]) {
    const int lane = threadIdx.x % kWarpSize;
    const KeyBlockScales& scales = shared_.scales[next_ / kBlockStrips % 2];
#pragma unroll 1
    for (int strip = 0; strip < kStrips; ++strip) {
      const std::byte* keys = Next();
#pragma unroll
      for (int chunk = 0; chunk < kRowChunks; chunk += 2) {
        uint32_t query[4];
        LoadFourBlocks(shared_.queries[strip] +
                           OffsetInStrip(WarpRow() + lane % (8 * kHalves), chunk + lane / 16),
                       query);
#pragma unroll
        for (int run = 0; run < kOwnKeyRuns; run += 2) {
          uint32_t key[4];
          LoadFourBlocks(
              keys + OffsetInStrip((Share() * kOwnKeyRuns + run) * 8 + lane / 16 * 8 + lane % 8,
                                   chunk + lane / 8 % 2),
              key);
          MultiplyHalves(dots[run], query, key[0], key[1]);
          MultiplyHalves(dots[run + 1], query, key[2], key[3]);
        }
      }
    }
    return scales;
  }

  // Sums the weights times the next strip of values.
  __device__ void MultiplyValues(const uint32_t (&weights)[kKeySteps][4],
                                 Sums (&sums)[kOwnStripRuns]) {
    const int lane = threadIdx.x % kWarpSize;
    const std::byte* values = Next();
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
#pragma unroll
      for (int run = 0; run < kOwnStripRuns; run += 2) {
        uint32_t value[4];
        LoadFourBlocksTransposed(values + OffsetInStrip(step * 16 + lane % 16,
                                                        Share() * kOwnStripRuns + run + lane / 16),
                                 value);
        MultiplyHalves(sums[run], weights[step], value[0], value[1]);
        MultiplyHalves(sums[run + 1], weights[step], value[2], value[3]);
      }
    }
  }

 private:
  static constexpr int kBlockStrips = kStrips + kValueStrips;

  __device__ static int WarpRow() { return threadIdx.x / kWarpSize / kSharing * 8 * kHalves; }

  __device__ void Start(int index) {
    const int block = index / kBlockStrips;
    const int strip = index % kBlockStrips;
    const int bytes = (keys_ - block * kBlockKeys) * kStripRowBytes;
    if (bytes > 0) {
      const int64_t row = cache_.RowOf(
          key_head_, cache_.SlotOf(start_.first_slot, start_.position + block * kBlockKeys));
      const bool is_key = strip < kStrips;
      const std::byte* from =
          KeyBlockAt(is_key ? cache_.keys : cache_.values, row) +
          (is_key ? strip : strip - kStrips + FirstValueStrip()) * kKeyStripBytes;
      std::byte* to = shared_.ring[index % kSlots];
#pragma unroll
      for (int i = 0; i < kKeyStripBytes; i += kThreads * kChunkBytes) {
        const int at = i + threadIdx.x * kChunkBytes;
        StartCopy<kChunkBytes>(to + at, from + at, at < bytes);
      }
      if (strip == 0 && threadIdx.x < kBlockKeys / 4) {
        KeyBlockScales& scales = shared_.scales[block % 2];
        StartCopy<kChunkBytes>(scales.keys + 4 * threadIdx.x,
                               cache_.keys.scales + row + 4 * threadIdx.x);
        StartCopy<kChunkBytes>(scales.values + 4 * threadIdx.x,
                               cache_.values.scales + row + 4 * threadIdx.x);
      }
    }
    EndCopyGroup();
  }

  __device__ const std::byte* Next() {
    AwaitCopyGroups<kSlots - 2>();
    __syncthreads();
    Start(next_ + kSlots - 1);
    return shared_.ring[next_++ % kSlots];
  }

  const KvCache& cache_;
  int key_head_;
  TokenPlace start_;
  int keys_;
  Shared& shared_;
  int next_ = 0;
};

}  // namespace reprofarm::cuda
