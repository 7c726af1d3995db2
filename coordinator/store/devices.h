// The devices, their states and their logs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/store/database.h"
#include "proto/agent.pb.h"
#include "proto/farm.pb.h"

namespace reprofarm {

struct StoredDevice {
  int64_t id = 0;
  v1::Hello hello;  // It has the name that the device goes by.
  bool connected = false;
  Time last_seen;
  v1::DeviceState state = v1::DEVICE_STATE_IN_SERVICE;
  std::string paused;
  std::optional<Time> last_tested;
  bool may_return = false;  // Its agent holds a secret, and has not said goodbye.
  bool is_expired = false;  // As in v1.Device, as of the last MarkExpired.

  bool CanWork() const {
    return state == v1::DEVICE_STATE_IN_SERVICE || state == v1::DEVICE_STATE_QUARANTINED;
  }
};

class DeviceStore {
 public:
  explicit DeviceStore(Database& database) : database_(database) {}

  // AddDevice and MarkConnected append a number to a name that another device has.
  int64_t AddDevice(const v1::Hello& hello, int64_t token, Time now);
  int64_t CountDevices();
  StoredDevice MarkConnected(int64_t device, const v1::Hello& hello, Time now);
  void MarkDisconnected(int64_t device, bool may_return, Time now);
  void MarkAllDisconnected(Time now);
  void MarkExpired(Time seen_before);
  void SetPaused(int64_t device, const std::string& reason);
  std::vector<StoredDevice> Devices();
  std::vector<v1::Hello> RetiredHellos();
  // These take a name or an id; no name is another device's id. GetDevice throws
  // ErrorKind::kNotFound.
  std::optional<StoredDevice> FindDevice(const std::string& name);
  StoredDevice GetDevice(const std::string& name);
  // Sets the device's state, also on the rosters of open runs, and adds the change to its log.
  void ChangeDevice(int64_t device, const v1::DeviceChange& change);
  v1::DeviceLog DeviceLog(int64_t device);
  // Reads the columns id, hello, connected, last_seen, state, paused, last_tested, may_return
  // and expired.
  static StoredDevice ReadDevice(Row row);

 private:
  v1::Hello WithFreeName(v1::Hello hello);

  Database& database_;
};

}  // namespace reprofarm
