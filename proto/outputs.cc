#include "proto/outputs.h"

#include <map>

#include "base/format/encoding.h"
#include "base/format/hex.h"
#include "base/text.h"

namespace reprofarm {

Digest DigestOfOutputs(const v1::Transcript& transcript) {
  Sha256 whole;
  for (const v1::Output& output : transcript.outputs()) {
    whole.Add(Cat(output.name(), '\n', TypeText(output), '\n', Hex(output.digest()), '\n'));
  }
  return whole.Finish();
}

std::string TypeText(const v1::Output& output) {
  return Cat(output.type(), " [", Join(output.shape(), ", "), ']');
}

// Its name is FILE.safetensors:NNNNNNNN LABEL.
bool IsRecordedDigest(const v1::Output& output) {
  constexpr std::string_view kExtension = ".safetensors:";
  constexpr size_t kDigits = 8;
  const size_t at = output.name().find(kExtension);
  if (output.type() != "I64" || at == std::string::npos) return false;
  const std::string_view tensor = std::string_view(output.name()).substr(at + kExtension.size());
  return tensor.find_first_not_of("0123456789") == kDigits && tensor[kDigits] == ' ' &&
         output.shape_size() == 1 && output.shape(0) == 1;
}

bool HoldsLogits(const v1::Output& output) {
  return LowerCase(output.name()).find("logit") != std::string::npos && !IsRecordedDigest(output);
}

std::vector<OutputPair> FindDifferingOutputs(const v1::Transcript& first,
                                             const v1::Transcript& second) {
  std::map<std::string_view, OutputPair> by_name;
  for (const v1::Output& output : first.outputs()) by_name[output.name()].first = &output;
  for (const v1::Output& output : second.outputs()) by_name[output.name()].second = &output;
  std::vector<OutputPair> differing;
  for (const auto& [name, pair] : by_name) {
    if (pair.first == nullptr || pair.second == nullptr ||
        pair.first->digest() != pair.second->digest() ||
        TypeText(*pair.first) != TypeText(*pair.second)) {
      differing.push_back(pair);
    }
  }
  return differing;
}

}  // namespace reprofarm
