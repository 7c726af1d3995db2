// The lower-case words for enum values, in files, flags and JSON: VERDICT_PASS is "pass".
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <string>

namespace reprofarm {

std::string Word(const google::protobuf::EnumDescriptor& type, int number);

template <typename Enum>
std::string Word(Enum value) {
  return Word(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// The reverse of Word. Throws ErrorKind::kBadInput, with the choices, for any other word.
int NumberOfWord(const google::protobuf::EnumDescriptor& type, const std::string& word);

template <typename Enum>
Enum FromWord(const std::string& word) {
  return static_cast<Enum>(NumberOfWord(*google::protobuf::GetEnumDescriptor<Enum>(), word));
}

}  // namespace reprofarm
