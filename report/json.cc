#include "report/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/util/time_util.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format/hex.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

namespace pb = google::protobuf;
using Json = nlohmann::ordered_json;
using Field = pb::FieldDescriptor;

constexpr int kSingular = -1;

// One element of a repeated field, or a singular field's value.
Json ValueOf(const pb::Message& message, const Field* field, int index) {
  using Reflection = pb::Reflection;
  const auto get = [&](auto singular, auto repeated) {
    const Reflection* reflection = message.GetReflection();
    return index == kSingular ? (reflection->*singular)(message, field)
                              : (reflection->*repeated)(message, field, index);
  };
  if (field->has_presence() && !message.GetReflection()->HasField(message, field)) return nullptr;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case Field::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case Field::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case Field::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case Field::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case Field::CPPTYPE_ENUM:
      return Word(*field->enum_type(),
                  get(&Reflection::GetEnumValue, &Reflection::GetRepeatedEnumValue));
    case Field::CPPTYPE_STRING: {
      const std::string text = get(&Reflection::GetString, &Reflection::GetRepeatedString);
      return field->type() == Field::TYPE_BYTES ? Hex(text) : text;
    }
    case Field::CPPTYPE_MESSAGE: {
      const Reflection* reflection = message.GetReflection();
      return ToJson(index == kSingular ? reflection->GetMessage(message, field)
                                       : reflection->GetRepeatedMessage(message, field, index));
    }
    default:
      throw Error(ErrorKind::kInternal, field->full_name(), " has a type with no JSON form");
  }
}

Json FieldOf(const pb::Message& message, const Field* field) {
  if (!field->is_repeated()) return ValueOf(message, field, kSingular);
  Json items = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    items.push_back(ValueOf(message, field, i));
  }
  if (!field->is_map()) return items;
  std::map<std::string, Json> sorted;
  for (const Json& entry : items) sorted[entry["key"].get<std::string>()] = entry["value"];
  return sorted;
}

}  // namespace

Json ToJson(const pb::Message& message) {
  if (const auto* time = pb::DynamicCastToGenerated<pb::Timestamp>(&message))
    return TimeText(*time);
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    object[field->name()] = FieldOf(message, field);
  }
  return object;
}

std::string JsonText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

std::string JsonText(const pb::Message& message) { return JsonText(ToJson(message)); }

std::string TimeText(const pb::Timestamp& time) {
  return pb::util::TimeUtil::ToString(pb::util::TimeUtil::SecondsToTimestamp(time.seconds()));
}

}  // namespace reprofarm
