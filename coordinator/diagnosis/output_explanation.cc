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
  output.clear_values();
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
  if (type.fraction_bits == 0) return true;
  DifferenceMeter meter;
  for (const PlacedDifference& it : differences)
    meter.Add(type.NumberOf(it.suspect_bits), type.NumberOf(it.peer_bits));
  // If more differs than was sent, the measure ends at the last element that was.
  const OutputSize size = SizeOf(shape);
  const int64_t sent = (differences.back().row * width) + differences.back().column + 1;
  const double all = static_cast<double>(size.rows) * static_cast<double>(size.columns);
  v1::Magnitude& magnitude = *explanation.mutable_magnitude() = meter.Over(
      explanation.has_more()
          ? sent
          : std::max(sent, static_cast<int64_t>(std::clamp<double>(all, 0, kMaxElements))));
  magnitude.set_output(output.name());
  magnitude.set_is_partial(explanation.has_more());
  return true;
}

std::string FindDigestToOpen(const internal::Diagnosis& diagnosis) {
  constexpr int kMostOpened = 2;  // A run of entries, and then one entry.
  if (diagnosis.opened_size() >= kMostOpened) return "";
  for (const OutputPair& pair : FindDifferingOutputs(diagnosis.suspect().sighting().transcript(),
                                                     diagnosis.peer().sighting().transcript())) {
    if (!IsRecordedDigest(pair.Either())) continue;
    const std::string& name = pair.Either().name();
    const bool can_open = pair.first != nullptr && pair.second != nullptr &&
                          Printable(name, kMaxOutputNameBytes) == name &&
                          std::ranges::count(diagnosis.opened(), name) == 0;
    return can_open ? name : "";
  }
  return "";
}

// An opened entry has the outputs FILE:NNNN OPERATOR and FILE:inputs NNNN for each operator, and
// then FILE:entry LABEL.
std::string DescribeOperator(internal::Diagnosis& diagnosis) {
  constexpr size_t kDigits = 4;
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  const std::string& name = explanation.output().name();
  if (diagnosis.opened().empty() || IsRecordedDigest(explanation.output()))
    return sentences::kCannotComputeCommand;
  const size_t start = name.find(".safetensors:") + std::string_view(".safetensors:").size();
  const std::string tensor = name.substr(std::min(start, name.size()));
  const std::string label = tensor.substr(tensor.find(' ') + 1);
  if (tensor.find_first_not_of("0123456789") != kDigits)
    return sentences::NoOperatorDiffered(label);
  const std::string inputs = Cat(name.substr(0, start), "inputs ", tensor.substr(0, kDigits));
  explanation.set_operation(label);
  explanation.set_has_same_inputs(
      std::ranges::none_of(FindDifferingOutputs(diagnosis.suspect().sighting().transcript(),
                                                diagnosis.peer().sighting().transcript()),
                           [&](const OutputPair& it) { return it.Either().name() == inputs; }));
  return explanation.has_same_inputs() ? sentences::OperatorDiffered(label)
                                       : sentences::DifferenceCameIn(label);
}

}  // namespace reprofarm
