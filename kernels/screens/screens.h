// The tests of a device's own parts: the units of each multiprocessor, and its memory. A CPU's
// multiprocessors are its cores. docs/screens.md describes both tests.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/screens/units.h"

namespace reprofarm {

// A multiprocessor's output has one word for each band of magnitudes and each thread.
inline constexpr int kScreenBands = 16;
inline constexpr int kScreenThreads = 256;
inline constexpr int kScreenWords = kScreenBands * kScreenThreads;

// For drills: spoils the first result of the first thread, before it enters that thread's word.
struct ScreenFault {
  static constexpr int kAll = -1;
  enum class Effect { kNone, kFlip, kZero };

  Effect effect = Effect::kNone;
  int sm = kAll;
  int band = kAll;
};

struct ScreenLaunch {
  uint64_t key = 0;           // It decides the inputs.
  uint32_t* words = nullptr;  // [Multiprocessors()][kScreenWords]
  int32_t* sms = nullptr;     // For each of those outputs, the multiprocessor that wrote it.
  ScreenFault fault;
};

// A run of a memory sweep's words. What a word must hold depends on its index in the whole sweep.
struct PatternRun {
  REPROFARM_HOST_DEVICE uint64_t Expected(int64_t i) const {
    const uint64_t word = Mix(key + static_cast<uint64_t>(first + i));
    return is_inverted ? ~word : word;
  }

  uint64_t* words = nullptr;
  int64_t count = 0;  // It is even.
  int64_t first = 0;
  uint64_t key = 0;
  bool is_inverted = false;
};

struct WrongWord {
  int64_t index;  // In the whole sweep.
  uint64_t wrong_bits;
};

// What checking runs has found so far. It lies in the device's memory, and starts as zeros.
struct PatternTally {
  static constexpr int kMostKept = 16;

  uint64_t checked;
  uint64_t wrong;
  std::array<WrongWord, kMostKept> kept;
};

class Screens {
 public:
  virtual ~Screens() = default;

  virtual int Multiprocessors() const = 0;
  // Throws ErrorKind::kNotFound, with the cause, unless the device has the unit.
  virtual void Require(const Unit& unit) const = 0;
  // Does the unit's work once for each multiprocessor. On a GPU that other work holds, some may do
  // it twice, and others not at all.
  virtual void Launch(const Unit& unit, const ScreenLaunch& launch) = 0;

  virtual void WritePattern(const PatternRun& run) = 0;
  virtual void CheckPattern(const PatternRun& run, PatternTally* tally) = 0;
};

}  // namespace reprofarm
