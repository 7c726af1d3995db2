#include "cli/client/device_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/format/printable.h"
#include "proto/labels.h"

namespace reprofarm {
namespace {

std::vector<std::string> BlamedBy(FarmClient& client, const std::string& id) {
  v1::FindingRequest request;
  request.set_finding(id);
  const v1::Finding finding = client.GetFinding(request);
  // A device may have another name by now, and its id lasts.
  std::vector<std::string> ids;
  for (const v1::Suspect& it : finding.suspects()) {
    if (std::ranges::count(finding.devices(), it.device()) > 0) ids.push_back(it.device_id());
  }
  if (ids.empty()) throw Error(ErrorKind::kNotFound, "finding ", id, " blames no device");
  return ids;
}

}  // namespace

void DeviceChoice::DeclareNames(Flags& flags, const std::string& flag, const std::string& help) {
  flags
      .Add(flag, "NAME", help,
           [this](const std::string& name) {
             if (name.empty()) throw BadInput("the value is empty");
             names_.push_back(Printable(name));
           })
      .Repeatable();
}

void DeviceChoice::DeclareLabels(Flags& flags) {
  flags
      .Add("--node", "NODE", "The devices with the label node=NODE; repeatable",
           [this](const std::string& node) { labels_["node"].insert(Printable(node)); })
      .Repeatable();
  flags
      .Add(
          "--label", "KEY=VALUE", "The devices with this label; repeatable",
          [this](const std::string& label) {
            const size_t equals = label.find('=');
            if (equals == 0 || equals == std::string::npos)
              throw BadInput('"', label, "\" is not KEY=VALUE");
            labels_[Printable(label.substr(0, equals))].insert(Printable(label.substr(equals + 1)));
          })
      .Repeatable();
}

void DeviceChoice::DeclareFinding(Flags& flags) {
  flags.Text("--finding", "ID", "The devices that this finding blames", finding_);
}

std::vector<DeviceChoice::Chosen> DeviceChoice::Resolve(FarmClient& client) const {
  std::set<std::string> unseen(names_.begin(), names_.end());
  if (!finding_.empty()) {
    for (std::string& id : BlamedBy(client, Printable(finding_))) unseen.insert(std::move(id));
  }
  v1::ListDevicesRequest request;
  request.set_with_retired(true);
  const v1::DeviceList all = client.ListDevices(request);
  CheckLabels(all);
  std::vector<Chosen> chosen;
  for (const v1::Device& device : all.devices()) {
    const bool is_named = unseen.erase(device.name()) + unseen.erase(device.id()) > 0;
    if (is_named || Matches(device)) chosen.push_back({device, is_named});
  }
  if (!unseen.empty()) {
    throw Error(ErrorKind::kNotFound, "there is no device \"", *unseen.begin(),
                "\"; `reprofarm devices` lists them");
  }
  if (chosen.empty()) throw Error(ErrorKind::kNotFound, "no device has all of those labels");
  return chosen;
}

std::set<std::string> DeviceChoice::ResolveIds(FarmClient& client) const {
  std::set<std::string> ids;
  for (const Chosen& it : Resolve(client)) ids.insert(it.device.id());
  return ids;
}

bool DeviceChoice::Matches(const v1::Device& device) const {
  return !labels_.empty() && std::ranges::all_of(labels_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second, [&](const std::string& value) {
      return HasLabel(device.labels(), entry.first, value);
    });
  });
}

void DeviceChoice::CheckLabels(const v1::DeviceList& all) const {
  for (const auto& entry : labels_) {
    for (const std::string& value : entry.second) {
      const auto has_it = [&](const v1::Device& it) {
        return HasLabel(it.labels(), entry.first, value);
      };
      if (std::ranges::any_of(all.devices(), has_it)) continue;
      throw Error(ErrorKind::kNotFound, "no device has the label ", entry.first, '=', value,
                  "; `reprofarm devices` lists the labels that the agents were given");
    }
  }
}

}  // namespace reprofarm
