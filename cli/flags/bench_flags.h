// What the bench commands share.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/flags/device_flags.h"
#include "kernels/bench/gemm_bench.h"

namespace reprofarm {

// The device, the arithmetics to compare, and --json.
class BenchFlags {
 public:
  void Declare(Flags& flags);

  std::unique_ptr<Backend> Open() const { return device_.Open(); }
  // Returns the arithmetics that were asked for, or else all that the device has. The first is
  // compared with the others.
  std::vector<std::string> ArithmeticsOn(Backend& backend) const;
  bool json() const { return json_; }

 private:
  DeviceFlags device_;
  std::vector<std::string> arithmetics_;
  bool json_ = false;
};

// Declares a flag that takes a comma-separated list of sizes.
void DeclareSizes(Flags& flags, const std::string& name, const std::string& help,
                  std::vector<int64_t>& sizes);

// The device and its ceilings, as the first line of a table and the first keys of the JSON.
std::string BenchHeading(const Backend& backend, const Ceilings& ceilings);
nlohmann::ordered_json BenchJson(const Backend& backend, const Ceilings& ceilings);

// "1.05×" and "87%".
std::string FormatRatio(double ratio);
std::string FormatShare(double share, int decimals = 0);

}  // namespace reprofarm
