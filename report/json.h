// Messages as the JSON that scripts read. Unlike protobuf's own mapping, it keeps the fields' names
// and order, writes every field, and gives integers as numbers, bytes as hex, and enums as
// lower-case words: VERDICT_PASS is "pass".
#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/timestamp.pb.h>

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace reprofarm {

nlohmann::ordered_json ToJson(const google::protobuf::Message& message);

// The text is indented, and ends with a newline. Bytes that are not UTF-8 become U+FFFD.
std::string JsonText(const nlohmann::ordered_json& json);
std::string JsonText(const google::protobuf::Message& message);

// The time in UTC, such as "2026-03-01T02:00:00Z".
std::string TimeText(const google::protobuf::Timestamp& time);

}  // namespace reprofarm
