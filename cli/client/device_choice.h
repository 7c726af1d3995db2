// The flags by which a command is told several devices: names, a finding, nodes and labels.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/client/farm_client.h"

namespace reprofarm {

// A device is named by its name, its id, or a finding that blames it. It is matched if, for every
// key that was given, its label has one of the values that were given.
class DeviceChoice {
 public:
  struct Chosen {
    v1::Device device;
    bool is_named = false;  // Otherwise it is only matched.
  };

  // Declares a flag or an argument that takes a name or an id.
  void DeclareNames(Flags& flags, const std::string& flag, const std::string& help);
  // Declares --node and --label.
  void DeclareLabels(Flags& flags);
  void DeclareFinding(Flags& flags);

  bool IsEmpty() const { return names_.empty() && HasOnlyNames(); }
  bool HasOnlyNames() const { return finding_.empty() && labels_.empty(); }
  const std::vector<std::string>& names() const { return names_; }

  // Returns the named and the matched devices in the order of their names, retired ones included.
  // Throws ErrorKind::kNotFound if a name, a node or a label fits no device, so that a misspelling
  // leaves nothing half done.
  std::vector<Chosen> Resolve(FarmClient& client) const;
  std::set<std::string> ResolveIds(FarmClient& client) const;

 private:
  bool Matches(const v1::Device& device) const;
  void CheckLabels(const v1::DeviceList& all) const;

  std::vector<std::string> names_;
  std::string finding_;
  std::map<std::string, std::set<std::string>> labels_;
};

}  // namespace reprofarm
