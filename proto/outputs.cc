#include "proto/outputs.h"

#include <map>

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
