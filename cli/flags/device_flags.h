// --device, --threads, --memory-limit, --arithmetic and --emulate, for the commands that compute
// with no farm.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "cli/flags/command.h"
#include "kernels/backend.h"

namespace reprofarm {

class DeviceFlags {
 public:
  void Declare(Flags& flags);
  void DeclareArithmetic(Flags& flags);

  std::unique_ptr<Backend> Open() const;
  const std::string& arithmetic() const { return arithmetic_; }

 private:
  std::string device_;
  int64_t threads_ = 0;
  int64_t memory_limit_ = 0;
  std::string arithmetic_;
  std::string emulated_;
};

// Declares --memory-limit. `bytes` is unchanged if the flag is not given.
void DeclareMemoryLimit(Flags& flags, int64_t& bytes);

// Declares --emulate. `architecture` is unchanged if the flag is not given.
void DeclareEmulate(Flags& flags, std::string& architecture);

// Adds the device's architecture to a command's JSON, and the one that it emulates or null.
void DescribeArchitecture(const Backend& backend, nlohmann::ordered_json& result);

// --cost-cap, for the commands that start agents.
void DeclareCostCap(Flags& flags, std::optional<double>& cap);

}  // namespace reprofarm
