#include "coordinator/diagnosis/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "base/format/printable.h"
#include "coordinator/diagnosis/elements.h"
#include "proto/outputs.h"
#include "report/sentences/diagnosis.h"

namespace reprofarm {
namespace {

// The numbers that two outputs of one type and shape both carry.
struct NumberPair {
  static std::optional<NumberPair> Of(const OutputPair& pair) {
    if (pair.first == nullptr || pair.second == nullptr || IsRecordedDigest(*pair.first) ||
        TypeText(*pair.first) != TypeText(*pair.second)) {
      return std::nullopt;
    }
    const ElementType* type = ElementType::Named(pair.first->type());
    const size_t bytes = std::min(pair.first->values().size(), pair.second->values().size());
    if (type == nullptr || bytes < static_cast<size_t>(type->bytes)) return std::nullopt;
    const auto read = [&](const v1::Output& output) {
      std::vector<double> numbers(bytes / type->bytes);
      for (size_t i = 0; i < numbers.size(); ++i) {
        uint64_t bits = 0;
        std::memcpy(&bits, &output.values()[i * type->bytes], type->bytes);
        numbers[i] = type->NumberOf(bits);
      }
      return numbers;
    };
    return NumberPair{read(*pair.first), read(*pair.second), type->fraction_bits > 0};
  }

  std::vector<double> first;
  std::vector<double> second;
  bool are_floats;
};

// KL(softmax(first) || softmax(second)), in nats.
double Divergence(std::span<const double> first, std::span<const double> second) {
  const auto log_total = [](std::span<const double> logits) {
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (const double it : logits) total += std::exp(it - largest);
    return largest + std::log(total);
  };
  const double first_total = log_total(first);
  const double second_total = log_total(second);
  double divergence = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const double log_p = first[i] - first_total;
    if (!std::isinf(log_p)) divergence += std::exp(log_p) * (log_p - (second[i] - second_total));
  }
  return std::max(divergence, 0.0);
}

void MeasureLogits(const NumberPair& numbers, size_t vocabulary, v1::Magnitude& magnitude) {
  const size_t rows = numbers.first.size() / vocabulary;
  if (rows == 0) return;
  double total = 0;
  for (size_t row = 0; row < rows; ++row) {
    const auto first = std::span(numbers.first).subspan(row * vocabulary, vocabulary);
    const auto second = std::span(numbers.second).subspan(row * vocabulary, vocabulary);
    total += Divergence(first, second);
    const auto token_of = [](auto logits) {
      return std::ranges::max_element(logits) - logits.begin();
    };
    if (magnitude.has_first_token() || token_of(first) == token_of(second)) continue;
    magnitude.mutable_first_token()->set_row(static_cast<int64_t>(row));
    magnitude.mutable_first_token()->set_first(token_of(first));
    magnitude.mutable_first_token()->set_second(token_of(second));
  }
  magnitude.set_kl_divergence(total / static_cast<double>(rows));
}

v1::Magnitude Measure(const OutputPair& pair, const NumberPair& numbers) {
  DifferenceMeter meter;
  for (size_t i = 0; i < numbers.first.size(); ++i) meter.Add(numbers.first[i], numbers.second[i]);
  v1::Magnitude magnitude = meter.Over(std::ssize(numbers.first));
  magnitude.set_output(pair.first->name());
  magnitude.set_is_partial(!pair.first->has_all_values() || !pair.second->has_all_values());
  const auto& shape = pair.first->shape();
  if (numbers.are_floats && HoldsLogits(*pair.first) && !shape.empty() && *shape.rbegin() > 0)
    MeasureLogits(numbers, *shape.rbegin(), magnitude);
  return magnitude;
}

// The last line may be cut short in the middle of a character, so each line is checked alone.
std::optional<v1::TextChange> FindTextChange(const OutputPair& pair) {
  constexpr size_t kShownBytes = 160;
  if (pair.first == nullptr || pair.second == nullptr || pair.first->type() != "U8")
    return std::nullopt;
  const std::string_view first = pair.first->values();
  const std::string_view second = pair.second->values();
  const size_t at = std::ranges::mismatch(first, second).in1 - first.begin();
  if ((at == first.size() && !pair.first->has_all_values()) ||
      (at == second.size() && !pair.second->has_all_values())) {
    return std::nullopt;
  }
  const size_t start = first.substr(0, at).rfind('\n') + 1;
  v1::TextChange change;
  change.set_output(pair.first->name());
  change.set_line(1 + std::ranges::count(first.substr(0, at), '\n'));
  for (const auto& [text, shown] :
       {std::pair(first, change.mutable_first()), {second, change.mutable_second()}}) {
    std::string_view line = text.substr(start, text.find('\n', start) - start);
    const auto is_control = [](unsigned char c) {
      return c < ' ' && c != '\t' && c != '\r' && c != '\n';
    };
    if (!IsUtf8(line) || std::ranges::any_of(text, is_control)) return std::nullopt;
    const bool is_cut = at - start > kShownBytes / 2;
    if (is_cut) line.remove_prefix(at - start - (kShownBytes / 2));
    while (!line.empty() && (line.front() & 0xC0) == 0x80) line.remove_prefix(1);
    *shown = Cat(is_cut ? "..." : "", Printable(line, kShownBytes));
  }
  return change;
}

}  // namespace

void MeasureOutputs(const v1::Transcript& first, const v1::Transcript& second,
                    v1::OutputChanges& changes) {
  bool has_logits = false;
  for (const OutputPair& pair : FindDifferingOutputs(first, second)) {
    if (std::optional<v1::TextChange> text = FindTextChange(pair)) {
      if (!changes.has_text()) *changes.mutable_text() = std::move(*text);
      continue;
    }
    if (!changes.magnitudes().empty() && (has_logits || !HoldsLogits(pair.Either()))) continue;
    const std::optional<NumberPair> numbers = NumberPair::Of(pair);
    if (!numbers) continue;
    has_logits = (*changes.add_magnitudes() = Measure(pair, *numbers)).has_kl_divergence();
    has_logits = has_logits || changes.magnitudes_size() > 1;
  }
}

bool HasAllValues(const v1::Transcript& transcript) {
  // `record` writes this output in place of the results that it had no room for.
  const auto is_whole = [](const v1::Output& it) {
    return (it.has_all_values() || IsRecordedDigest(it)) &&
           !it.name().ends_with(":results are left out");
  };
  return std::ranges::all_of(transcript.outputs(), is_whole) &&
         !std::ranges::all_of(transcript.outputs(), IsRecordedDigest);
}

std::optional<std::string> FindExcess(const v1::Transcript& first, const v1::Transcript& second,
                                      const v1::Tolerance& tolerance) {
  for (const OutputPair& pair : FindDifferingOutputs(first, second)) {
    if (IsRecordedDigest(pair.Either())) continue;
    const std::optional<NumberPair> numbers = NumberPair::Of(pair);
    if (!numbers || !numbers->are_floats) return sentences::MustBeEqual(pair.Either().name());
    for (size_t i = 0; i < numbers->first.size(); ++i) {
      const double a = numbers->first[i];
      const double b = numbers->second[i];
      const double distance = DistanceOf(a, b);
      const double allowed =
          tolerance.absolute() + (tolerance.relative() * std::max(std::abs(a), std::abs(b)));
      if (std::isinf(distance) || distance > allowed)
        return sentences::PastTolerance(pair.first->name(), static_cast<int64_t>(i), a, b);
    }
  }
  return std::nullopt;
}

}  // namespace reprofarm
