// The table of arithmetics. An arithmetic is a way to compute products and attention, and one row
// here is all that the rest of the program knows about it. docs/numerics.md defines each.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/device_operations.h"
#include "kernels/math/tensor_types.h"

namespace reprofarm {

class Backend;
class Multiplier;

inline constexpr const char* kDefaultArithmetic = "ordered";

// Where an arithmetic promises the same bits.
enum class BitPromise {
  kOnOnePlatform,      // For one variation of a case, with one library on one model of device.
  kOnOneArchitecture,  // In every variation, on the tensor cores of one architecture.
  kEverywhere,         // On every device and in every variation.
};

// How an arithmetic caches keys and values, and attends to them.
struct AttentionMethod {
  // Returns one layer's cache, with no memory yet.
  KvCache (*cache_shape)(const Backend&, const Heads&, int64_t slots);
  void (DeviceOperations::*attend)(const AttentionInput&, const Matrix&);
};

// The integers that an arithmetic multiplies and adds with no rounding, in any order. Both numbers
// are 0 if it rounds even small ones.
struct ExactRange {
  int operand_bits = 0;
  int sum_bits = 0;  // The sum of |x·w| must be below two to this power.
};

struct Arithmetic {
  std::string_view name;
  int version;  // It is part of each case's id, and rises with any change to a bit.
  BitPromise same_bits;
  std::optional<TensorType> tensor_type;  // The type that a device's tensor cores must have.
  ExactRange exact;
  int64_t max_depth = std::numeric_limits<int64_t>::max();  // The largest K of a product.
  std::unique_ptr<Multiplier> (*open_multiplier)(Backend&);
  AttentionMethod attention;
  // The arithmetic that the scalar reference uses to recompute this one's operations.
  std::string_view recomputed_as = name;
};

// Every arithmetic's name, the default first.
std::vector<std::string> ArithmeticNames();

// Returns null if this build has no such arithmetic.
const Arithmetic* FindArithmetic(std::string_view name);
// Throws ErrorKind::kBadInput, with the choices, if this build has no such arithmetic.
const Arithmetic& ArithmeticNamed(std::string_view name);

// Whether an arithmetic of that name promises the same bits everywhere.
bool IsReproducible(std::string_view name);
// Whether a vendor's library computes its products, or this build lacks it.
bool IsVendors(std::string_view name);

}  // namespace reprofarm
