#include "model/checkpoint/quantized/numbers.h"

#include <cmath>
#include <cstring>

namespace reprofarm {
namespace {

constexpr int kWordBits = 32;
constexpr int kWordBytes = 4;

Coding MakeCoding(int bits, const auto& value_of) {
  Coding coding{.bits = bits};
  for (int code = 0; code < 1 << bits; ++code) coding.values[code] = value_of(code);
  return coding;
}

// The value of a float with a sign, these fields and the usual bias, if all its codes were finite.
float SmallFloat(int code, BitFields fields) {
  const int fraction = code & ((1 << fields.fraction) - 1);
  const int exponent = (code >> fields.fraction) & ((1 << fields.exponent) - 1);
  const int bias = (1 << (fields.exponent - 1)) - 1;
  const int significand = exponent == 0 ? fraction : fraction + (1 << fields.fraction);
  const float size =
      std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - fields.fraction);
  return code >> (fields.exponent + fields.fraction) == 0 ? size : -size;
}

float E4m3Value(int code) {
  if ((code & 0x7F) == 0x7F) return FloatFromBits(kCanonicalNanBits);
  return SmallFloat(code, {.exponent = 4, .fraction = 3});
}

float E8m0Value(int code) {
  if (code == 0xFF) return FloatFromBits(kCanonicalNanBits);
  return FloatFromBits(code == 0 ? 1U << 22 : static_cast<uint32_t>(code) << 23);
}

// Returns null for a type whose elements are not single bytes.
const Coding* ByteCoding(const std::string& type) {
  static const std::map<std::string, Coding> kCodings = {
      {"F8_E4M3", MakeCoding(8, E4m3Value)},
      {"F8_E5M2",
       MakeCoding(8, [](int code) { return WidenF16(static_cast<uint16_t>(code << 8)); })},
      {"F8_E8M0", MakeCoding(8, E8m0Value)},
      {"U8", MakeCoding(8, E8m0Value)},
      {"I8",
       MakeCoding(8, [](int code) { return static_cast<float>(static_cast<int8_t>(code)); })}};
  const auto coding = kCodings.find(type);
  return coding == kCodings.end() ? nullptr : &coding->second;
}

// `bytes` holds out.rows rows of one length.
void Unpack(std::string_view bytes, const Coding& coding, const Matrix& out) {
  const int64_t row_bytes = std::ssize(bytes) / out.rows;
  if (row_bytes * 8 < out.columns * coding.bits) {
    throw Error(ErrorKind::kInternal, "a packed row is shorter than its numbers");
  }
  const int bits = coding.bits;
  const uint32_t mask = (1U << bits) - 1;
  for (int64_t row = 0; row < out.rows; ++row) {
    const auto* next = reinterpret_cast<const uint8_t*>(&bytes[row * row_bytes]);
    uint32_t held = 0;
    int held_bits = 0;
    for (float& value : std::span(out.Row(row), out.columns)) {
      if (held_bits < bits) {
        held |= uint32_t{*next++} << held_bits;
        held_bits += 8;
      }
      value = coding.values[held & mask];
      held >>= bits;
      held_bits -= bits;
    }
  }
}

// Returns the rows of words from `first` on, and then a row of zeros.
std::vector<uint32_t> ReadWords(const FileTensor& tensor, bool is_transposed, int64_t first,
                                int64_t count, int64_t columns) {
  const std::string bytes =
      is_transposed ? ReadTransposedRows(tensor, kWordBytes, first, count)
                    : tensor.Read(first * columns * kWordBytes, count * columns * kWordBytes);
  std::vector<uint32_t> words((count + 1) * columns);
  memcpy(words.data(), bytes.data(), std::min(bytes.size(), words.size() * kWordBytes));
  return words;
}

}  // namespace

const Coding& IntegerCoding(int64_t bits, bool is_centred) {
  static const std::vector<Coding> kCodings = [] {
    std::vector<Coding> codings;
    for (int width = 1; width <= 8; ++width) {
      for (const int offset : {0, 1 << (width - 1)}) {
        codings.push_back(
            MakeCoding(width, [&](int code) { return static_cast<float>(code - offset); }));
      }
    }
    return codings;
  }();
  return kCodings.at((2 * (bits - 1)) + (is_centred ? 1 : 0));
}

const Coding& E2m1Coding() {
  static const Coding kCoding =
      MakeCoding(4, [](int code) { return SmallFloat(code, {.exponent = 2, .fraction = 1}); });
  return kCoding;
}

NumberRows ElementRows(const FileTensor& tensor) {
  if (const Coding* coding = ByteCoding(tensor.stored->type)) {
    return [=](int64_t first, const Matrix& out) {
      Unpack(tensor.Read(first * out.columns, out.Elements()), *coding, out);
    };
  }
  return std::bind_front(&RowReader::ReadFloats,
                         std::shared_ptr(ReadPlainRows(tensor, /*is_transposed=*/false)));
}

NumberRows TransposedFloatRows(const FileTensor& tensor) {
  return std::bind_front(&RowReader::ReadFloats,
                         std::shared_ptr(ReadPlainRows(tensor, /*is_transposed=*/true)));
}

NumberRows PackedRows(const FileTensor& tensor, const Coding& coding, int64_t row_bytes) {
  return [=, &coding](int64_t first, const Matrix& out) {
    Unpack(tensor.Read(first * row_bytes, out.rows * row_bytes), coding, out);
  };
}

NumberRows TransposedPackedRows(const FileTensor& tensor, const Coding& coding) {
  return [=, &coding](int64_t first, const Matrix& out) {
    Unpack(ReadTransposedRows(tensor, kWordBytes, first, out.rows), coding, out);
  };
}

NumberRows PackedColumns(const FileTensor& tensor, const Coding& coding, ColumnPacking packing) {
  return [=, &coding](int64_t first, const Matrix& out) {
    const int bits = coding.bits;
    const uint32_t mask = (1U << bits) - 1;
    const int64_t first_word = first * bits / kWordBits;
    const int64_t count = CeilDiv((first + out.rows) * bits, kWordBits) - first_word;
    std::vector<uint32_t> words =
        ReadWords(tensor, packing.is_transposed, first_word, count, out.columns);
    // GPTQModel subtracts the ones from a whole word, so a zero borrows from its neighbour, unless
    // numbers straddle words.
    const bool borrows = packing.is_less_one && kWordBits % bits == 0;
    if (borrows) {
      for (uint32_t& word : words) word += UINT32_MAX / mask;
    }
    const uint32_t addend = packing.is_less_one && !borrows ? 1 : 0;
    for (int64_t row = 0; row < out.rows; ++row) {
      const int64_t n = first + row;
      const int64_t place = packing.is_interleaved ? (n / 8 * 8) + (n % 2 * 4) + (n % 8 / 2) : n;
      const uint32_t* low = &words[((place * bits / kWordBits) - first_word) * out.columns];
      const int64_t shift = place * bits % kWordBits;
      float* values = out.Row(row);
      for (int64_t k = 0; k < out.columns; ++k) {
        const uint64_t pair = low[k] | (uint64_t{low[out.columns + k]} << kWordBits);
        values[k] = coding.values[((pair >> shift) + addend) & mask];
      }
    }
  };
}

}  // namespace reprofarm
