// The inline PTX that only sm_90a has: bulk copies with their barriers, and a warpgroup's integer
// tensor instructions. Their sums are exact.
#pragma once

#include <cstdint>

#include "kernels/cuda/ptx/basic.cuh"

namespace reprofarm::cuda {

// An mbarrier in shared memory. A phase ends once all arrivals and their announced bytes are in.
class Barrier {
 public:
  __device__ void Initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // Arrives at the same barrier in the cluster's block `rank`.
  __device__ void ArriveInBlock(int rank) {
    asm volatile(
        "{\n\t.reg .b32 there;\n\tmapa.shared::cluster.u32 there, %0, %1;\n\t"
        "mbarrier.arrive.shared::cluster.b64 _, [there];\n\t}" ::"r"(address()),
        "r"(rank)
        : "memory");
  }

  // Arrives, and holds the phase open until copies have brought this many more bytes.
  __device__ void ArriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  // Starts a copy from global to shared memory that counts towards this barrier. It goes to the
  // same place and barrier in each of the cluster's kBlocks blocks.
  template <int kBlocks = 1>
  __device__ void Copy(void* to, const void* from, int bytes) {
    if constexpr (kBlocks > 1) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
          " [%0], [%1], %2, [%3], %4;" ::"r"(SharedAddress(to)),
          "l"(from), "r"(bytes), "r"(address()), "h"(uint16_t{(1 << kBlocks) - 1})
          : "memory");
    } else {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(SharedAddress(to)),
          "l"(from), "r"(bytes), "r"(address())
          : "memory");
    }
  }

  // The same for a lone block and bytes that are read once, so that they do not push others out of
  // L2.
  __device__ void CopyOnce(void* to, const void* from, int bytes) {
    asm volatile(
        "{\n\t.reg .b64 policy;\n\tcreatepolicy.fractional.L2::evict_first.b64 policy, 1.0;\n\t"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        " [%0], [%1], %2, [%3], policy;\n\t}" ::"r"(SharedAddress(to)),
        "l"(from), "r"(bytes), "r"(address())
        : "memory");
  }

  __device__ void ArriveWithCopy(void* to, const void* from, int bytes) {
    ArriveExpecting(bytes);
    Copy(to, from, bytes);
  }

  // Waits for the end of the phase of this parity. At first, phase 1 counts as ended.
  __device__ void Await(int parity) {
    int has_ended = 0;
    while (has_ended == 0) {
      asm volatile(
          "{\n\t.reg .pred ended;\n\t"
          "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n\t"
          "selp.b32 %0, 1, 0, ended;\n\t}"
          : "=r"(has_ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

 private:
  __device__ unsigned address() const { return SharedAddress(&state_); }

  uint64_t state_;
};

// A thread's place in a ring of slots, each of which has one `full` and one `empty` barrier. Every
// thread that takes part goes through the same slots.
struct Ring {
  __device__ void AwaitFull() const { full[slot].Await(parity); }
  // Returns the barrier at which the slot's copies arrive.
  __device__ Barrier& AwaitEmpty() const {
    empty[slot].Await(parity ^ 1);
    return full[slot];
  }

  __device__ void Advance() {
    if (++slot < slots) return;
    slot = 0;
    parity ^= 1;
  }

  Barrier* full;
  Barrier* empty;
  int slots;
  int slot = 0;
  int parity = 0;
};

// Makes what this warpgroup's threads have stored in shared memory visible to its tensor
// instructions.
__device__ __forceinline__ void PublishToWarpgroup(int warpgroup) {
  asm volatile("fence.proxy.async.shared::cta;\n\tbar.sync %0, 128;" ::"r"(warpgroup + 1)
               : "memory");
}

// Two warpgroups take turns. The second must end a turn before the first can begin one, and each
// must begin as many turns as the other ends.
__device__ __forceinline__ void BeginTurn(int warpgroup) {
  asm volatile("bar.sync %0, 256;" ::"r"(warpgroup + 3) : "memory");
}
__device__ __forceinline__ void EndTurn(int warpgroup) {
  asm volatile("bar.arrive %0, 256;" ::"r"(4 - warpgroup) : "memory");
}

// A whole warpgroup gives up registers, or takes those given up, until each thread has kRegisters.
template <int kRegisters>
__device__ __forceinline__ void GiveRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ __forceinline__ void TakeRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Returns the wgmma descriptor of consecutive atoms in shared memory, each eight rows of 64
// swizzled bytes. Adding 1 to a descriptor advances it by 16 bytes.
__device__ __forceinline__ uint64_t DescribeAtoms(const void* first) {
  constexpr uint64_t kSwizzle64 = uint64_t{2} << 62;
  constexpr uint64_t kAtomStride = uint64_t{512 / 16} << 32;
  constexpr unsigned kAddressMask = 0x3FFFF;
  return kSwizzle64 | kAtomStride | (SharedAddress(first) & kAddressMask) / 16;
}

// Each batch of StartProduct calls goes between these two calls.
__device__ __forceinline__ void BeginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
__device__ __forceinline__ void EndProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the newest kPending batches.
template <int kPending>
__device__ __forceinline__ void AwaitProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of `sum` across the calls above.
__device__ __forceinline__ void Pin(int32_t& sum) { asm volatile("" : "+r"(sum)::"memory"); }

// Each starts sums += a [64,32] times b [24 * groups, 32], in signed bytes. Atom 3g + d of `b` goes
// to sums[d][g].
#define REPROFARM_ATOM(atom) "+r"((atom)[0]), "+r"((atom)[1]), "+r"((atom)[2]), "+r"((atom)[3])
#define REPROFARM_GROUP(g) \
  REPROFARM_ATOM(sums[0][g]), REPROFARM_ATOM(sums[1][g]), REPROFARM_ATOM(sums[2][g])

__device__ __forceinline__ void StartProduct(int32_t (*sums)[1][4], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n24k32.s32.s8.s8"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11},"
      " %12, %13, 1;"
      : REPROFARM_GROUP(0)
      : "l"(a), "l"(b));
}

__device__ __forceinline__ void StartProduct(int32_t (*sums)[2][4], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n48k32.s32.s8.s8"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11,"
      " %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23},"
      " %24, %25, 1;"
      : REPROFARM_GROUP(0), REPROFARM_GROUP(1)
      : "l"(a), "l"(b));
}

__device__ __forceinline__ void StartProduct(int32_t (*sums)[4][4], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n96k32.s32.s8.s8"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11,"
      " %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23,"
      " %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35,"
      " %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47},"
      " %48, %49, 1;"
      : REPROFARM_GROUP(0), REPROFARM_GROUP(1), REPROFARM_GROUP(2), REPROFARM_GROUP(3)
      : "l"(a), "l"(b));
}

__device__ __forceinline__ void StartProduct(int32_t (*sums)[8][4], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n192k32.s32.s8.s8"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11,"
      " %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23,"
      " %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35,"
      " %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47,"
      " %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59,"
      " %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71,"
      " %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83,"
      " %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95},"
      " %96, %97, 1;"
      : REPROFARM_GROUP(0), REPROFARM_GROUP(1), REPROFARM_GROUP(2), REPROFARM_GROUP(3),
        REPROFARM_GROUP(4), REPROFARM_GROUP(5), REPROFARM_GROUP(6), REPROFARM_GROUP(7)
      : "l"(a), "l"(b));
}

#undef REPROFARM_GROUP
#undef REPROFARM_ATOM

}  // namespace reprofarm::cuda
