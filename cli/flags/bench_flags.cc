#include "cli/flags/bench_flags.h"

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/format/quantities.h"
#include "kernels/multiplier.h"
#include "proto/cases/case.h"

namespace reprofarm {

void BenchFlags::Declare(Flags& flags) {
  device_.Declare(flags);
  flags
      .Add("--arithmetic", "NAME,...",
           "Compare the first with the others (default: those that are built for speed)",
           [this](const std::string& text) {
             std::istringstream names(text);
             for (std::string name; std::getline(names, name, ',');) {
               arithmetics_.push_back(NewCase(name).arithmetic());
             }
           })
      .Repeatable();
  flags.Json(json_);
}

std::vector<std::string> BenchFlags::ArithmeticsOn(Backend& backend) const {
  std::vector<std::string> usable;
  // The others test hardware, and round their weights on every call.
  const std::vector<std::string> built_for_speed = {"ordered",     "integer",     "block",
                                                    "vendor-bf16", "vendor-fp32", "layercast"};
  for (const std::string& name : arithmetics_.empty() ? built_for_speed : arithmetics_) {
    try {
      OpenMultiplier(backend, name);
      usable.push_back(name);
    } catch (const Error& error) {
      if (!arithmetics_.empty() || error.kind() != ErrorKind::kNotFound) throw;
      std::cerr << Cat(name, " is left out: ", error.what(), '\n');
    }
  }
  return usable;
}

void DeclareSizes(Flags& flags, const std::string& name, const std::string& help,
                  std::vector<int64_t>& sizes) {
  constexpr int64_t kLargest = int64_t{1} << 20;
  flags
      .Add(name, "N,...", help,
           [&sizes](const std::string& text) { sizes = ParseIntegers(text, 1, kLargest); })
      .Default(Join(sizes, ","));
}

std::string BenchHeading(const Backend& backend, const Ceilings& ceilings) {
  const DeviceInfo& device = backend.info();
  return Cat(device.model, " (", device.architecture,
             device.is_gpu ? "" : Cat(", ", Count(backend.threads(), "thread")), ") reads ",
             Fixed(1e-3 * ceilings.bytes_per_microsecond, 0), " GB/s and computes ",
             Fixed(2e-3 * ceilings.fmas_per_microsecond, 0), " GFLOP/s in FP32\n");
}

nlohmann::ordered_json BenchJson(const Backend& backend, const Ceilings& ceilings) {
  return {{"model", backend.info().model},
          {"architecture", backend.info().architecture},
          {"read_bytes_per_second", 1e6 * ceilings.bytes_per_microsecond},
          {"peak_flops", 2e6 * ceilings.fmas_per_microsecond}};
}

std::string FormatRatio(double ratio) { return Fixed(ratio, 2) + "×"; }

std::string FormatShare(double share, int decimals) { return Fixed(100 * share, decimals) + "%"; }

}  // namespace reprofarm
