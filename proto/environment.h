// Reads a device's environment, and finds how two environments differ.
#pragma once

#include <string>
#include <vector>

#include "proto/agent.pb.h"
#include "proto/comparison.pb.h"
#include "proto/task.pb.h"

namespace reprofarm {

// The value of one of a device's settings; empty if it lacks the key.
inline std::string SettingOf(const google::protobuf::Map<std::string, std::string>& settings,
                             const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

inline bool IsGpu(std::string_view architecture) { return architecture.starts_with("sm_"); }

inline bool IsMigSlice(const v1::Environment& environment) {
  return SettingOf(environment.settings(), "mig") == "yes";
}

// The id of a device's card, which the slices of a MIG card share. Without NVML, slices at one PCI
// address count as one card, even on different hosts.
inline std::string CardOf(const v1::Hello& hello) {
  if (!hello.card().uuid().empty()) return hello.card().uuid();
  return IsMigSlice(hello.environment()) ? "PCI " + hello.card().pci_address() : hello.device_id();
}

// Whether a setting describes the reprofarm binary, and not the node.
inline bool IsOfTheBuild(std::string_view setting) {
  return setting == "build" || setting == "compiler" || setting == "nvcc" || setting == "jit";
}

// One entry for each setting that differs, with no devices. Architecture and model are settings.
std::vector<v1::EnvironmentChange> ChangesBetween(const v1::Environment& before,
                                                  const v1::Environment& after);

}  // namespace reprofarm
