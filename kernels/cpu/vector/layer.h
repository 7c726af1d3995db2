// The kernels in this folder are templates over a vector layer V, which has:
//
//   kLanes, kRegisters   the floats in a vector, and the vector registers
//   kTileRows            the most rows of x that a product holds sums for in registers
//   Floats, Words        vectors of float and of uint32_t, with the compiler's operators
//   Doubles              a vector of kLanes / 2 doubles
//   Broadcast, Fma       a value in every lane; a * b + c, rounded once; for Floats and Doubles
//   LoadIntegers         kLanes / 2 int16_t, as Doubles
//   MultiplyPairs        in each word, the sum of the products of its two int16_t halves
//   ToFloats             signed words, converted
//   LoadF16              kLanes FP16 values, widened; a NaN may change its bits
//
// Other loops are left to the compiler's vectoriser, so that kernels/math stays their one source.
//
// An instruction set's source file defines V in an unnamed namespace, and REPROFARM_SIMD as the
// attribute that enables its instructions. That is set on each function and not on the file: with
// -mavx2, the linker could pick this file's copy of a shared inline function for the whole program,
// which would then not start on older processors. For the same reason, every function that has the
// attribute must be a template over V. Lambdas do not inherit it.
#pragma once

#include <cstdint>
#include <cstring>

#ifndef REPROFARM_SIMD
#error "define REPROFARM_SIMD before including the vector kernels"
#endif

// Unrolls a loop over registers in full.
#define REPROFARM_UNROLL _Pragma("GCC unroll 32")

namespace reprofarm::simd {

inline constexpr int64_t kCacheLine = 64;
// A core reads memory fastest in several streams at once, each prefetched a little ahead.
inline constexpr int kStreams = 4;
inline constexpr int64_t kStreamAheadBytes = 512;

template <typename V>
REPROFARM_SIMD inline typename V::Floats Load(const float* from) {
  typename V::Floats floats;
  std::memcpy(&floats, from, sizeof(floats));
  return floats;
}

template <typename V>
REPROFARM_SIMD inline typename V::Words LoadWords(const void* from) {
  typename V::Words words;
  std::memcpy(&words, from, sizeof(words));
  return words;
}

template <typename V>
REPROFARM_SIMD inline void Store(typename V::Floats floats, float* to) {
  std::memcpy(to, &floats, sizeof(floats));
}

template <typename V>
REPROFARM_SIMD inline uint32_t OrOfLanes(typename V::Words words) {
  uint32_t all = 0;
  for (int lane = 0; lane < V::kLanes; ++lane) all |= words[lane];
  return all;
}

// A prefetch never faults, whatever the address.
[[gnu::always_inline]] inline void PrefetchToL1(const void* at) { __builtin_prefetch(at, 0, 3); }
[[gnu::always_inline]] inline void PrefetchToL2(const void* at) { __builtin_prefetch(at, 0, 2); }

// How many vectors wide a tile of `rows` rows can be, up to `columns` floats: a power of two.
// Beside its sums, it holds a broadcast factor, a mask, and the vectors that its rows share.
template <typename V>
constexpr int TileVectors(int rows, int64_t columns) {
  const int held_rows = rows == 1 ? 1 : rows + 1;
  int vectors = static_cast<int>(columns / V::kLanes);
  while ((held_rows * vectors) + 2 > V::kRegisters) vectors /= 2;
  return vectors;
}

}  // namespace reprofarm::simd
