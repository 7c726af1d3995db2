// Matches the labels that an agent was given.
#pragma once

#include <algorithm>
#include <string>

#include "proto/suite.pb.h"

namespace reprofarm {

using DeviceLabels = google::protobuf::Map<std::string, std::string>;

inline bool HasLabel(const DeviceLabels& labels, const std::string& key, const std::string& value) {
  const auto label = labels.find(key);
  return label != labels.end() && label->second == value;
}

// Whether a device has every label in the suite's `select`.
inline bool Selects(const v1::Suite& suite, const DeviceLabels& labels) {
  return std::ranges::all_of(suite.select(), [&](const auto& label) {
    return HasLabel(labels, label.first, label.second);
  });
}

}  // namespace reprofarm
