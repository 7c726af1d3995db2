#include "cli/flags/device_flags.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format/quantities.h"
#include "kernels/devices.h"
#include "kernels/tensor_cores/generations.h"
#include "proto/cases/case.h"

namespace reprofarm {

void DeviceFlags::Declare(Flags& flags) {
  flags
      .Text("--device", "DEVICE",
            "cuda:N, a GPU's or MIG slice's UUID, cpu, or cpu:avx512, :avx2, :neon or :scalar",
            device_)
      .Required();
  flags.Integer("--threads", "Threads of a CPU back end (default: every core)", threads_, 1,
                kMaxThreads);
  DeclareMemoryLimit(flags, memory_limit_);
}

void DeviceFlags::DeclareArithmetic(Flags& flags) {
  arithmetic_ = kDefaultArithmetic;
  flags
      .Add("--arithmetic", "NAME", Join(ArithmeticNames(), ", "),
           [this](const std::string& name) { arithmetic_ = NewCase(name).arithmetic(); })
      .Default(arithmetic_);
  DeclareEmulate(flags, emulated_);
}

std::unique_ptr<Backend> DeviceFlags::Open() const {
  if (!emulated_.empty() && IsVendors(arithmetic_)) {
    throw BadInput("--emulate: a vendor's library cannot be emulated; use a tensor-* arithmetic, ",
                   "such as tensor-bf16");
  }
  try {
    std::unique_ptr<Backend> backend = OpenOnlyBackend(device_);
    backend->SetThreads(static_cast<int>(threads_));
    if (!emulated_.empty()) backend->Emulate(emulated_);
    if (memory_limit_ > 0) backend->LimitMemory(memory_limit_);
    return backend;
  } catch (const Error& error) {
    throw Error(error.kind(), "--device ", device_, ": ", error.what());
  }
}

void DeclareMemoryLimit(Flags& flags, int64_t& bytes) {
  flags.Add("--memory-limit", "SIZE", "The most of the device's memory to use, such as 12GB",
            [&bytes](const std::string& text) { bytes = ParseBytes(text); });
}

void DeclareEmulate(Flags& flags, std::string& architecture) {
  flags.Add("--emulate", "ARCHITECTURE",
            "On a CPU, compute tensor-* products as this GPU architecture would, such as sm_80",
            [&architecture](const std::string& name) {
              architecture = GenerationNamed(name).architecture;
            });
}

void DescribeArchitecture(const Backend& backend, nlohmann::ordered_json& result) {
  const DeviceInfo& device = backend.info();
  result["architecture"] = device.architecture;
  result["emulates"] = nullptr;
  if (device.environment.contains("emulates"))
    result["emulates"] = device.environment.at("emulates");
}

void DeclareCostCap(Flags& flags, std::optional<double>& cap) {
  flags.Add("--cost-cap", "N",
            "The most multiply-adds of a case; 0 for no cap (default: 1e11 on cpu:scalar, 1e13 on "
            "other CPUs, none on a GPU)",
            [&cap](const std::string& text) {
              double cost = -1;
              const char* end = std::from_chars(text.data(), text.data() + text.size(), cost).ptr;
              if (*end != '\0' || !(cost >= 0))
                throw BadInput('"', text, "\" is not a number such as 1e12");
              cap = cost;
            });
}

}  // namespace reprofarm
