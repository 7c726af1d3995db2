// --device, --threads, --memory-limit and --arithmetic, for the commands that compute with no farm.
#pragma once

#include <memory>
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
};

// Declares --memory-limit. `bytes` is unchanged if the flag is not given.
void DeclareMemoryLimit(Flags& flags, int64_t& bytes);

// --cost-cap, for the commands that start agents.
void DeclareCostCap(Flags& flags, std::optional<double>& cap);

}  // namespace reprofarm
