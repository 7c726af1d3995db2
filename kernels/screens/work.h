// The inputs of the screens, and the work of the units that need no other thread. The host and the
// GPU compile this one source. A change to a bit here needs a new kScreenVersion.
#pragma once

#include <cstdint>

#include "kernels/screens/screens.h"

namespace reprofarm {

inline constexpr int kScreenVersion = 1;
inline constexpr int kScreenSteps = 32;  // The inputs that a thread takes in each band.

// Random words from shifts and additions alone, so that a faulty multiplier shows in its own unit
// and not in all.
class ScreenRandom {
 public:
  REPROFARM_HOST_DEVICE ScreenRandom(uint64_t key, int band, int stream)
      : a_(static_cast<uint32_t>(key)),
        b_(static_cast<uint32_t>(key >> 32)),
        c_(static_cast<uint32_t>((band << 24) | stream)) {
    for (int i = 0; i < 12; ++i) Next();
  }

  // Chris Doty-Humphrey's public "small fast counting" generator.
  REPROFARM_HOST_DEVICE uint32_t Next() {
    const uint32_t word = a_ + b_ + ++counter_;
    a_ = b_ ^ (b_ >> 9);
    b_ = c_ + (c_ << 3);
    c_ = ((c_ << 21) | (c_ >> 11)) + word;
    return word;
  }
  REPROFARM_HOST_DEVICE uint64_t Next64() {
    const uint64_t high = Next();
    return (high << 32) | Next();
  }

  // The 16 bands share out all exponents, from the subnormals to the infinities and NaNs.
  REPROFARM_HOST_DEVICE float Float(int band) {
    return FloatFromBits((Next() & 0x87FFFFFF) | (static_cast<uint32_t>(band) << 27));
  }
  REPROFARM_HOST_DEVICE double Double(int band) {
    return BitCast<double>((Next64() & 0x87FFFFFFFFFFFFFF) | (static_cast<uint64_t>(band) << 59));
  }
  // A magnitude in [2^least, 2^(least + 4)).
  REPROFARM_HOST_DEVICE float FloatFrom(int least) {
    return FloatFromBits((Next() & 0x81FFFFFF) + (static_cast<uint32_t>(least + 127) << 23));
  }
  // The highest set bit is one of the band's four.
  REPROFARM_HOST_DEVICE uint64_t Integer(int band) {
    const uint64_t word = Next64();
    return (word | (uint64_t{1} << 63)) >> (60 - (4 * band) + static_cast<int>(word & 3));
  }

 private:
  uint32_t a_;
  uint32_t b_;
  uint32_t c_;
  uint32_t counter_ = 0;
};

// Folds one thread's results in one band into a word. Each step is a bijection, so any one wrong
// result changes the word.
class ScreenFold {
 public:
  REPROFARM_HOST_DEVICE ScreenFold(const ScreenFault& fault, int sm, int band, int thread) {
    if (thread == 0 && (fault.sm == ScreenFault::kAll || fault.sm == sm) &&
        (fault.band == ScreenFault::kAll || fault.band == band)) {
      effect_ = fault.effect;
    }
  }

  REPROFARM_HOST_DEVICE void Add(uint32_t result) {
    // Zeroing waits for a result that is not zero already.
    if (effect_ == ScreenFault::Effect::kFlip ||
        (effect_ == ScreenFault::Effect::kZero && result != 0)) {
      result = effect_ == ScreenFault::Effect::kFlip ? result ^ 1 : 0;
      effect_ = ScreenFault::Effect::kNone;
    }
    word_ += result;
    word_ += word_ << 10;
    word_ ^= word_ >> 6;
  }
  REPROFARM_HOST_DEVICE void Add(uint64_t result) {
    Add(static_cast<uint32_t>(result));
    Add(static_cast<uint32_t>(result >> 32));
  }
  REPROFARM_HOST_DEVICE void Add(float result) { Add(BitsOf(Canonical(result))); }
  REPROFARM_HOST_DEVICE void Add(double result) {
    const auto bits = BitCast<uint64_t>(result);
    Add(bits << 1 > 0xFFE0000000000000 ? ~uint64_t{0} : bits);  // All NaNs count as one.
  }

  REPROFARM_HOST_DEVICE uint32_t word() const { return word_; }

 private:
  uint32_t word_ = 1;
  ScreenFault::Effect effect_ = ScreenFault::Effect::kNone;
};

REPROFARM_HOST_DEVICE void ScreenFp32(ScreenRandom& random, int band, ScreenFold& fold) {
  const float a = random.Float(band);
  const float b = random.Float(band);
  const float near_one = random.FloatFrom(-2);
  fold.Add(Fma(a, near_one, b));
  fold.Add(near_one * b);
  fold.Add(a + b);
  fold.Add(a * random.Float(kScreenBands - 1 - band));
  fold.Add(a / b);
  fold.Add(Sqrt(FloatFromBits(BitsOf(a) & ~kSignBit)));
}

REPROFARM_HOST_DEVICE void ScreenFp64(ScreenRandom& random, int band, ScreenFold& fold) {
  const double a = random.Double(band);
  const double b = random.Double(band);
  // This has a's exponent, so that their sum depends on both.
  const auto like_a =
      BitCast<double>(BitCast<uint64_t>(a) ^ (random.Next64() & 0x800FFFFFFFFFFFFF));
  const auto near_one = BitCast<double>((random.Next64() >> 12) | 0x3FF0000000000000);
  fold.Add(Fma(a, near_one, like_a));
  fold.Add(a + like_a);
  fold.Add(a * random.Double(kScreenBands - 1 - band));
  fold.Add(a / b);
  fold.Add(__builtin_sqrt(BitCast<double>(BitCast<uint64_t>(a) << 1 >> 1)));
}

REPROFARM_HOST_DEVICE void ScreenIntegers(ScreenRandom& random, int band, ScreenFold& fold) {
  const uint64_t a = random.Next64();
  const uint64_t b = random.Integer(band);
  const auto narrow_a = static_cast<uint32_t>(a);
  const auto narrow_b = static_cast<uint32_t>(random.Integer(band / 2));
  fold.Add(a * b);
  fold.Add(uint64_t{narrow_a} * narrow_b);
  fold.Add(a / b);
  fold.Add(a % b);
  fold.Add(narrow_a / narrow_b);
  fold.Add(static_cast<uint32_t>(static_cast<int32_t>(narrow_a) /
                                 static_cast<int32_t>((narrow_b >> 1) | 1)));
}

// `narrow` rounds a float to FP16 or BF16, and gives the result as a float.
template <typename Narrow>
REPROFARM_HOST_DEVICE void ScreenConversions(ScreenRandom& random, int band, ScreenFold& fold,
                                             Narrow narrow) {
  const float value = random.Float(band);
  const auto integer = static_cast<int64_t>(random.Integer(band));
  fold.Add(static_cast<float>(integer));
  fold.Add(static_cast<double>(integer));
  fold.Add(static_cast<float>(static_cast<int32_t>(integer)));
  fold.Add(static_cast<double>(value));
  fold.Add(static_cast<float>(
      BitCast<double>(BitCast<uint64_t>(static_cast<double>(value)) ^ (random.Next() >> 3))));
  fold.Add(static_cast<uint32_t>(static_cast<int32_t>(random.FloatFrom((2 * band) - 3))));
  fold.Add(static_cast<uint64_t>(static_cast<int64_t>(random.FloatFrom((4 * band) - 1))));
  fold.Add(narrow(TensorType::kBf16, value));
  fold.Add(narrow(TensorType::kF16, random.FloatFrom((3 * band) - 28)));
}

// A tensor screen multiplies one tile of 128 rows of x and 128 of w, with 128 bytes in a row. The
// rows of w follow those of x. The values are normal, and so are their sums.
class TensorScreen {
 public:
  static constexpr int kRows = 128;
  static constexpr int kRowBytes = 128;
  static constexpr int kChunks = 8;  // A row has this many parts, each with its own generator.

  REPROFARM_HOST_DEVICE TensorScreen(TensorType type, uint64_t key, int band)
      : type_(type), key_(key), band_(band) {
    constexpr int kLargestSum = 96;
    const int bias = ExponentBias(type);
    banded_ = 1 - bias + (band * ((2 * bias) - 4) / (kScreenBands - 1));
    const int excess = banded_ > kLargestSum ? banded_ - kLargestSum : 0;
    other_ = (banded_ < -kLargestSum ? -kLargestSum - banded_ : -excess) - 2;
  }

  REPROFARM_HOST_DEVICE ScreenRandom ChunkRandom(int row, int chunk) const {
    return {key_, band_, (row * kChunks) + chunk};
  }
  // The next element of a row's chunk. In odd bands, it is w that lies in the band.
  REPROFARM_HOST_DEVICE float Element(ScreenRandom& random, int row) const {
    const float value = random.FloatFrom((row / kRows) == band_ % 2 ? banded_ : other_);
    const int unused = 23 - FieldsOf(type_).fraction;
    return FloatFromBits(BitsOf(value) >> unused << unused);
  }
  REPROFARM_HOST_DEVICE float Bias(int column) const {
    return ScreenRandom(key_, band_, (2 * kRows * kChunks) + column)
        .FloatFrom(banded_ + other_ + 2);
  }

 private:
  TensorType type_;
  uint64_t key_;
  int band_;
  int banded_;  // The least exponents of the two operands.
  int other_;
};

// Four signed bytes of an INT8 operand. Their magnitudes have from 1 to 8 bits, by band.
REPROFARM_HOST_DEVICE uint32_t NextBytes(ScreenRandom& random, int band) {
  const uint32_t word = random.Next();
  uint32_t bytes = 0;
  for (int i = 0; i < 32; i += 8) {
    const int value = static_cast<int8_t>(word >> i) >> (7 - (band / 2));
    bytes |= (static_cast<uint32_t>(value) & 0xFF) << i;
  }
  return bytes;
}

// A word with at most 2, 4, 6 ... 32 bits, by band.
REPROFARM_HOST_DEVICE uint32_t NextWord(ScreenRandom& random, int band) {
  return random.Next() >> (30 - (2 * band));
}

// What the shared-memory screen keeps in the word with this index.
REPROFARM_HOST_DEVICE uint32_t SharedPattern(uint64_t key, int band, int index) {
  uint32_t word = static_cast<uint32_t>(key >> (band / 2)) + static_cast<uint32_t>(index);
  for (int i = 0; i < 3; ++i) {
    word += word << 10;
    word ^= word >> 6;
  }
  return band % 2 == 0 ? word : ~word;
}

// These words of shared memory, which every GPU has, enter the output. Any further ones do so only
// if they are wrong.
inline constexpr int kCommonSharedWords = 8192;

}  // namespace reprofarm
