#include "coordinator/diagnosis/output_explanation.h"

#include <algorithm>

#include "base/format/printable.h"
#include "coordinator/diagnosis/elements.h"
#include "proto/limits.h"
#include "proto/outputs.h"
#include "proto/pieces.h"
#include "report/sentences/diagnosis.h"

namespace reprofarm {
namespace {

// Turns a flat index into one for each axis. The first axis is unbounded, so any shape is safe.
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

// The last axis gives the columns, and all the others together the rows.
OutputSize SizeOf(const std::vector<int64_t>& shape) {
  if (shape.empty()) return {};
  double rows = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis)
    rows = std::clamp<double>(rows * static_cast<double>(shape[axis]), 0, kMaxElements);
  return {.rows = static_cast<int64_t>(rows), .columns = std::min(shape.back(), kMaxElements)};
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

std::string DescribeShapeMismatch(internal::Diagnosis& diagnosis) {
  const std::vector<OutputPair> pairs = FindDifferingOutputs(
      diagnosis.suspect().sighting().transcript(), diagnosis.peer().sighting().transcript());
  if (pairs.empty()) return "";
  const auto text = [](const v1::Output* output) {
    return output == nullptr ? sentences::kMissingOutput : TypeText(Bounded(*output));
  };
  const OutputPair& pair = pairs.front();
  if (text(pair.first) == text(pair.second)) return "";
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  *explanation.mutable_output() = Bounded(pair.Either());
  return sentences::TypesDiffer(explanation, text(pair.first), text(pair.second));
}

bool DescribeOutputDifferences(internal::Diagnosis& diagnosis) {
  const v1::Sighting& suspect = diagnosis.suspect().sighting();
  const v1::Sighting& peer = diagnosis.peer().sighting();
  const auto& outputs = suspect.transcript().outputs();
  const auto found = std::ranges::find(outputs, suspect.operation(), &v1::Output::name);
  if (found == outputs.end() || peer.operation() != suspect.operation()) return false;
  const v1::Output output = Bounded(*found);
  const ElementType* known = ElementType::Named(output.type());
  const ElementType type = known != nullptr ? *known : ElementType();
  std::vector<int64_t> shape;
  if (known != nullptr) shape.assign(output.shape().begin(), output.shape().end());
  const int64_t width = shape.empty() ? INT64_MAX : std::max<int64_t>(shape.back(), 1);

  std::vector<PlacedDifference> differences;
  for (const DifferingElement& it : FindDifferences(suspect, peer, type.bytes)) {
    const int64_t index = (it.piece->first_element() / type.bytes) + it.offset;
    differences.push_back({index / width, index % width, it.first_bits, it.second_bits});
  }
  if (differences.empty()) return false;
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  DescribeElements(differences, type, SizeOf(shape), explanation);
  for (v1::Element& element : *explanation.mutable_elements()) {
    for (const int64_t along : Unravel((element.row() * width) + element.column(), shape))
      element.add_index(along);
  }
  *explanation.mutable_output() = output;
  explanation.set_has_more(suspect.wanted_pieces() > suspect.pieces_size());
  return true;
}

}  // namespace reprofarm
