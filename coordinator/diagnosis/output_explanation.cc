#include "coordinator/diagnosis/output_explanation.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "coordinator/diagnosis/explanation.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

// How an output's bytes are read as elements.
struct ElementType {
  // Null for one that is shown as its bytes.
  static const ElementType* Named(const std::string& name) {
    static const std::map<std::string, ElementType> kTypes = {
        {"F64", {8, true, 52}}, {"F32", {4, true, 23}}, {"F16", {2, true, 10}},
        {"BF16", {2, true, 7}}, {"I64", {8, true}},     {"I32", {4, true}},
        {"I16", {2, true}},     {"I8", {1, true}},      {"U64", {8}},
        {"U32", {4}},           {"U16", {2}},           {"U8", {1}},
        {"BOOL", {1}}};
    const auto found = kTypes.find(name);
    return found == kTypes.end() ? nullptr : &found->second;
  }

  uint64_t SignBit() const { return uint64_t{1} << ((8 * bytes) - 1); }

  double Number(uint64_t bits) const {
    const bool is_negative = is_signed && (bits & SignBit()) != 0;
    if (fraction_bits == 0) {
      const uint64_t all = (2 * SignBit()) - 1;
      return is_negative ? -static_cast<double>((~bits + 1) & all) : static_cast<double>(bits);
    }
    const uint64_t one = uint64_t{1} << fraction_bits;
    const auto highest = static_cast<int>((SignBit() - 1) >> fraction_bits);
    const auto exponent = static_cast<int>((bits & ~SignBit()) >> fraction_bits);
    const uint64_t fraction = bits & (one - 1);
    if (exponent == highest && fraction != 0) return std::numeric_limits<double>::quiet_NaN();
    const double magnitude =
        exponent == highest
            ? std::numeric_limits<double>::infinity()
            : std::ldexp(static_cast<double>(exponent == 0 ? fraction : one | fraction),
                         std::max(exponent, 1) - (highest / 2) - fraction_bits);
    return is_negative ? -magnitude : magnitude;
  }

  // Consecutive numbers get consecutive ranks, and both zeros the same.
  uint64_t Rank(uint64_t bits) const {
    if (fraction_bits == 0) return is_signed ? bits ^ SignBit() : bits;
    return (bits & SignBit()) != 0 ? SignBit() - (bits ^ SignBit()) : SignBit() + bits;
  }

  std::string HighestFirst(uint64_t bits) const {
    std::string text;
    for (int i = bytes - 1; i >= 0; --i) text += static_cast<char>(bits >> (8 * i));
    return text;
  }

  uint64_t At(const v1::Piece& piece, int64_t offset) const {
    uint64_t bits = 0;
    std::memcpy(&bits, &piece.values()[offset], bytes);
    return bits;
  }

  int bytes = 1;
  bool is_signed = false;
  int fraction_bits = 0;  // None for an integer.
};

v1::Element DescribeElement(const ElementType& type, uint64_t suspect, uint64_t peer) {
  v1::Element element;
  for (const auto& [value, bits] :
       {std::pair(element.mutable_suspect(), suspect), {element.mutable_peer(), peer}}) {
    value->set_number(type.Number(bits));
    value->set_bits(type.HighestFirst(bits));
  }
  element.set_xor_mask(type.HighestFirst(suspect ^ peer));
  const auto [low, high] = std::minmax({type.Rank(suspect), type.Rank(peer)});
  if (!std::isnan(type.Number(suspect)) && !std::isnan(type.Number(peer)) &&
      high - low <= INT64_MAX) {
    element.set_ulps(static_cast<int64_t>(high - low));
  }
  return element;
}

// The first axis takes whatever is left, so that no shape that an agent sends can do harm.
std::vector<int64_t> Unravel(int64_t index, const std::vector<int64_t>& shape) {
  std::vector<int64_t> place(std::max<size_t>(shape.size(), 1));
  for (size_t axis = place.size() - 1; axis > 0; --axis) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    place[axis] = index % extent;
    index /= extent;
  }
  place[0] = index;
  return place;
}

v1::Output Bounded(v1::Output output) {
  constexpr int kMaxAxes = 64;
  output.set_name(Printable(output.name(), kMaxOutputNameBytes));
  output.set_type(Printable(output.type(), kMaxOutputNameBytes));
  output.mutable_shape()->Truncate(std::min(output.shape_size(), kMaxAxes));
  output.set_digest(output.digest().substr(0, kDigestBytes));
  return output;
}

}  // namespace

std::string DescribeMisfit(internal::Inquiry& inquiry) {
  const std::vector<OutputPair> pairs = FindDifferingOutputs(
      inquiry.suspect().sighting().transcript(), inquiry.peer().sighting().transcript());
  if (pairs.empty()) return "";
  const auto text = [](const v1::Output* output) {
    return output == nullptr ? "missing" : TypeText(Bounded(*output));
  };
  const OutputPair& pair = pairs.front();
  if (text(pair.first) == text(pair.second)) return "";
  v1::Explanation& explanation = *inquiry.mutable_explanation();
  *explanation.mutable_output() = Bounded(pair.Either());
  return Cat("First difference: ", explanation.output().name(), " is ", text(pair.first), " on ",
             explanation.suspect().device(), ", and ", text(pair.second), " on ",
             explanation.peer().device(), '.');
}

bool DescribeOutputDifferences(internal::Inquiry& inquiry) {
  const v1::Sighting& suspect = inquiry.suspect().sighting();
  const v1::Sighting& peer = inquiry.peer().sighting();
  const auto& outputs = suspect.transcript().outputs();
  const auto found = std::ranges::find(outputs, suspect.operation(), &v1::Output::name);
  if (found == outputs.end() || peer.operation() != suspect.operation()) return false;
  const v1::Output output = Bounded(*found);
  const ElementType* known = ElementType::Named(output.type());
  const ElementType type = known != nullptr ? *known : ElementType();
  std::vector<int64_t> shape;
  if (known != nullptr) shape.assign(output.shape().begin(), output.shape().end());
  const int64_t width = shape.empty() ? INT64_MAX : std::max<int64_t>(shape.back(), 1);

  std::map<int64_t, const v1::Piece*> others;
  for (const v1::Piece& piece : peer.pieces()) others[piece.key()] = &piece;
  v1::Explanation& explanation = *inquiry.mutable_explanation();
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  for (const v1::Piece& piece : suspect.pieces()) {
    if (!others.contains(piece.key())) continue;
    const v1::Piece& other = *others[piece.key()];
    const int64_t length = std::min(std::ssize(piece.values()), std::ssize(other.values()));
    for (int64_t offset = 0; offset + type.bytes <= length; offset += type.bytes) {
      if (type.At(piece, offset) == type.At(other, offset)) continue;
      const int64_t index = (piece.first_element() + offset) / type.bytes;
      explanation.set_differing_elements(explanation.differing_elements() + 1);
      rows.insert(index / width);
      columns.insert(index % width);
      if (explanation.elements_size() == kMostElements) continue;
      v1::Element& element = *explanation.add_elements() =
          DescribeElement(type, type.At(piece, offset), type.At(other, offset));
      element.set_row(index / width);
      element.set_column(index % width);
      for (const int64_t along : Unravel(index, shape)) element.add_index(along);
    }
  }
  if (rows.empty()) return false;
  *explanation.mutable_output() = output;
  explanation.set_has_more(suspect.wanted_pieces() > suspect.pieces_size());
  *explanation.mutable_rows() = ExtentOf(rows);
  *explanation.mutable_columns() = ExtentOf(columns);
  return true;
}

}  // namespace reprofarm
