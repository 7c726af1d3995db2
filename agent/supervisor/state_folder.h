// What one device's agent keeps on disk: its id, its secret and its spool.
#pragma once

#include <optional>
#include <string>

#include "base/system/files.h"

namespace reprofarm {

class StateFolder {
 public:
  // Locks the device's own folder below `root`, so several agents can share a root. `device` is a
  // GPU's UUID or a CPU back end's name.
  StateFolder(const Path& root, const std::string& device, bool is_gpu);

  // A GPU's UUID. A CPU back end gets a random id at its first start.
  const std::string& device_id() const { return device_id_; }
  Path SpoolFolder() const { return folder_ / "spool"; }

  // Returns nothing until the device has enrolled.
  std::optional<std::string> ReadSecret() const;
  void WriteSecret(const std::string& secret) const;

 private:
  Path folder_;
  Descriptor lock_;
  std::string device_id_;
};

}  // namespace reprofarm
