#include "coordinator/diagnosis/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

namespace reprofarm {
namespace {

constexpr int kMostElements = 256;
constexpr OutputSize kMostTiles = {.rows = 24, .columns = 96};

uint64_t SignBit(const ElementType& type) { return uint64_t{1} << ((8 * type.bytes) - 1); }

// Consecutive numbers get consecutive ranks, and both zeros the same.
uint64_t RankOf(const ElementType& type, uint64_t bits) {
  const uint64_t sign = SignBit(type);
  if (type.fraction_bits == 0) return type.is_signed ? bits ^ sign : bits;
  return (bits & sign) != 0 ? sign - (bits ^ sign) : sign + bits;
}

v1::Element DescribeElement(const ElementType& type, const PlacedDifference& it) {
  v1::Element element;
  element.set_row(it.row);
  element.set_column(it.column);
  *element.mutable_suspect() = type.ValueOf(it.suspect_bits);
  *element.mutable_peer() = type.ValueOf(it.peer_bits);
  element.set_xor_mask(type.ValueOf(it.suspect_bits ^ it.peer_bits).bits());
  const auto [low, high] = std::minmax({RankOf(type, it.suspect_bits), RankOf(type, it.peer_bits)});
  if (!std::isnan(element.suspect().number()) && !std::isnan(element.peer().number()) &&
      high - low <= INT64_MAX) {
    element.set_ulps(static_cast<int64_t>(high - low));
  }
  return element;
}

v1::Extent ExtentOf(const std::vector<PlacedDifference>& differences,
                    int64_t PlacedDifference::* axis) {
  std::set<int64_t> indices;
  for (const PlacedDifference& difference : differences) indices.insert(difference.*axis);
  v1::Extent extent;
  extent.set_first(*indices.begin());
  extent.set_last(*indices.rbegin());
  extent.set_count(std::ssize(indices));
  return extent;
}

v1::DifferenceMap MapOf(const std::vector<PlacedDifference>& differences, OutputSize size) {
  v1::DifferenceMap map;
  map.set_rows(size.rows);
  map.set_columns(size.columns);
  map.set_tile_rows(((size.rows - 1) / kMostTiles.rows) + 1);
  map.set_tile_columns(((size.columns - 1) / kMostTiles.columns) + 1);
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  for (const PlacedDifference& it : differences)
    ++counts[{it.row - (it.row % map.tile_rows()), it.column - (it.column % map.tile_columns())}];
  for (const auto& [corner, count] : counts) {
    v1::DifferenceMap::Tile& tile = *map.add_tiles();
    tile.set_row(corner.first);
    tile.set_column(corner.second);
    tile.set_differing(count);
  }
  return map;
}

}  // namespace

const ElementType* ElementType::Named(const std::string& name) {
  static const std::map<std::string, ElementType> kTypes = {
      {"F64", {8, true, 52}}, {"F32", kBinary32}, {"F16", {2, true, 10}}, {"BF16", {2, true, 7}},
      {"I64", {8, true}},     {"I32", {4, true}}, {"I16", {2, true}},     {"I8", {1, true}},
      {"U64", {8}},           {"U32", {4}},       {"U16", {2}},           {"U8", {1}},
      {"BOOL", {1}}};
  const auto found = kTypes.find(name);
  return found == kTypes.end() ? nullptr : &found->second;
}

double ElementType::NumberOf(uint64_t bits) const {
  const uint64_t sign = SignBit(*this);
  const bool is_negative = is_signed && (bits & sign) != 0;
  if (fraction_bits == 0) {
    const uint64_t all = (2 * sign) - 1;
    return is_negative ? -static_cast<double>((~bits + 1) & all) : static_cast<double>(bits);
  }
  const uint64_t one = uint64_t{1} << fraction_bits;
  const auto highest = static_cast<int>((sign - 1) >> fraction_bits);
  const auto exponent = static_cast<int>((bits & ~sign) >> fraction_bits);
  const uint64_t fraction = bits & (one - 1);
  if (exponent == highest && fraction != 0) return std::numeric_limits<double>::quiet_NaN();
  const double magnitude =
      exponent == highest
          ? std::numeric_limits<double>::infinity()
          : std::ldexp(static_cast<double>(exponent == 0 ? fraction : one | fraction),
                       std::max(exponent, 1) - (highest / 2) - fraction_bits);
  return is_negative ? -magnitude : magnitude;
}

double DistanceOf(double first, double second) {
  if (first == second || (std::isnan(first) && std::isnan(second))) return 0;
  const double distance = std::abs(first - second);
  return std::isnan(distance) ? std::numeric_limits<double>::infinity() : distance;
}

void DifferenceMeter::Add(double first, double second) {
  const double distance = DistanceOf(first, second);
  largest_ = std::max(largest_, distance);
  squares_ += distance * distance;
}

v1::Magnitude DifferenceMeter::Over(int64_t elements) const {
  v1::Magnitude magnitude;
  magnitude.set_largest_difference(largest_);
  magnitude.set_rms_difference(std::sqrt(squares_ / static_cast<double>(elements)));
  magnitude.set_elements(elements);
  return magnitude;
}

v1::Value ElementType::ValueOf(uint64_t bits) const {
  v1::Value value;
  value.set_number(NumberOf(bits));
  for (int i = bytes - 1; i >= 0; --i) *value.mutable_bits() += static_cast<char>(bits >> (8 * i));
  return value;
}

void DescribeElements(const std::vector<PlacedDifference>& differences, const ElementType& type,
                      OutputSize size, v1::Explanation& explanation) {
  explanation.set_differing_elements(std::ssize(differences));
  explanation.clear_elements();
  for (const PlacedDifference& difference : differences) {
    if (explanation.elements_size() == kMostElements) break;
    *explanation.add_elements() = DescribeElement(type, difference);
  }
  *explanation.mutable_rows() = ExtentOf(differences, &PlacedDifference::row);
  *explanation.mutable_columns() = ExtentOf(differences, &PlacedDifference::column);
  *explanation.mutable_map() =
      MapOf(differences, {.rows = std::max(size.rows, explanation.rows().last() + 1),
                          .columns = std::max(size.columns, explanation.columns().last() + 1)});
}

}  // namespace reprofarm
