// Elements of any type that differ, as an explanation lists and maps them. These are pure
// functions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/finding.pb.h"

namespace reprofarm {

// How bytes are read as numbers.
struct ElementType {
  // Finds a type by its name in safetensors. Returns null for one that is shown as its bytes.
  static const ElementType* Named(const std::string& name);

  double NumberOf(uint64_t bits) const;
  v1::Value ValueOf(uint64_t bits) const;

  int bytes = 1;
  bool is_signed = false;
  int fraction_bits = 0;  // It is 0 for an integer.
};

inline constexpr ElementType kBinary32 = {4, true, 23};

// It is 0 for two NaNs or equal infinities, and infinite where only one is such.
double DistanceOf(double first, double second);

// Collects the largest and the root mean square of some distances.
class DifferenceMeter {
 public:
  void Add(double first, double second);
  // `elements` counts the equal ones too, whether or not they were added.
  v1::Magnitude Over(int64_t elements) const;

 private:
  double largest_ = 0;
  double squares_ = 0;
};

struct PlacedDifference {
  int64_t row;
  int64_t column;
  uint64_t suspect_bits;
  uint64_t peer_bits;
};

struct OutputSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

// Sets the explanation's count, extents, first elements and map, from at least one difference. The
// map covers `size`, or more if a difference lies outside it.
void DescribeElements(const std::vector<PlacedDifference>& differences, const ElementType& type,
                      OutputSize size, v1::Explanation& explanation);

}  // namespace reprofarm
