#include "proto/enum_words.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/format/suggest.h"

namespace reprofarm {

// The zero value, X_UNSPECIFIED, shows how long the prefix is.
std::string Word(const google::protobuf::EnumDescriptor& type, int number) {
  const google::protobuf::EnumValueDescriptor* value = type.FindValueByNumber(number);
  if (value == nullptr) return "unknown";
  return LowerCase(value->name().substr(type.value(0)->name().rfind('_') + 1));
}

int NumberOfWord(const google::protobuf::EnumDescriptor& type, const std::string& word) {
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i) words.push_back(Word(type, type.value(i)->number()));
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw BadInput("unknown value \"", word, '"', Suggest(word, words));
  return type.value(static_cast<int>(found - words.begin()) + 1)->number();
}

}  // namespace reprofarm
