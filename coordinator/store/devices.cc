#include "coordinator/store/devices.h"

#include "base/error.h"

namespace reprofarm {

int64_t DeviceStore::AddDevice(const v1::Hello& hello, int64_t token, Time now) {
  const v1::Hello named = WithFreeName(hello);
  return database_
      .Integer(
          "INSERT INTO devices (device_id, name, token, hello, once, last_seen)"
          " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
          {named.device_id(), named.name(), token, Blob{named.SerializeAsString()},
           int64_t{named.once() ? 1 : 0}, now})
      .value_or(0);
}

// No device is ever removed, so the highest id is the count.
int64_t DeviceStore::CountDevices() {
  return database_.Integer("SELECT max(id) FROM devices").value_or(0);
}

StoredDevice DeviceStore::MarkConnected(int64_t device, const v1::Hello& hello, Time now) {
  const v1::Hello named = WithFreeName(hello);
  database_.Execute(
      "UPDATE devices SET name = ?, hello = ?, once = ?, connected = 1, may_return = 1,"
      " last_seen = ?, paused = '', expired = 0 WHERE id = ?",
      {named.name(), Blob{named.SerializeAsString()}, int64_t{named.once() ? 1 : 0}, now, device});
  return GetDevice(named.name());
}

void DeviceStore::MarkDisconnected(int64_t device, bool may_return, Time now) {
  database_.Execute("UPDATE devices SET connected = 0, may_return = ?, last_seen = ? WHERE id = ?",
                    {may_return ? 1 : 0, now, device});
}

void DeviceStore::MarkAllDisconnected(Time now) {
  database_.Execute("UPDATE devices SET connected = 0, last_seen = ? WHERE connected", {now});
}

void DeviceStore::MarkExpired(Time seen_before) {
  database_.Execute(
      "UPDATE devices SET expired = NOT expired"
      " WHERE expired != (state = 1 AND NOT connected AND NOT once AND last_seen <= ?)",
      {seen_before});
}

void DeviceStore::SetPaused(int64_t device, const std::string& reason) {
  database_.Execute("UPDATE devices SET paused = ? WHERE id = ?", {reason, device});
}

std::vector<StoredDevice> DeviceStore::Devices() {
  std::vector<StoredDevice> devices;
  database_.ForEachRow(
      "SELECT id, hello, connected, last_seen, state, paused, last_tested, may_return, expired"
      " FROM devices ORDER BY name",
      {}, [&](Row row) { devices.push_back(ReadDevice(row)); });
  return devices;
}

std::vector<v1::Hello> DeviceStore::RetiredHellos() {
  std::vector<v1::Hello> hellos;
  database_.ForEachRow("SELECT hello FROM devices WHERE state = ?",
                       {int64_t{v1::DEVICE_STATE_RETIRED}},
                       [&](Row row) { hellos.push_back(row.Parse<v1::Hello>(0)); });
  return hellos;
}

std::optional<StoredDevice> DeviceStore::FindDevice(const std::string& name) {
  std::optional<StoredDevice> device;
  database_.ForEachRow(
      "SELECT id, hello, connected, last_seen, state, paused, last_tested, may_return, expired"
      " FROM devices WHERE name = ?1 OR device_id = ?1",
      {name}, [&](Row row) { device = ReadDevice(row); });
  return device;
}

StoredDevice DeviceStore::GetDevice(const std::string& name) {
  const std::optional<StoredDevice> device = FindDevice(name);
  if (!device) {
    throw Error(ErrorKind::kNotFound, "there is no device \"", name,
                "\"; `reprofarm devices` lists them");
  }
  return *device;
}

void DeviceStore::ChangeDevice(int64_t device, const v1::DeviceChange& change) {
  const int64_t state = change.state();
  database_.Execute("UPDATE devices SET state = ? WHERE id = ?", {state, device});
  database_.Execute(
      "UPDATE roster SET state = ? WHERE device = ? AND run IN (SELECT id FROM runs WHERE state = "
      "?)",
      {state, device, int64_t{v1::RUN_STATE_RUNNING}});
  database_.Execute("INSERT INTO device_log (device, change) VALUES (?, ?)",
                    {device, Blob{change.SerializeAsString()}});
}

v1::DeviceLog DeviceStore::DeviceLog(int64_t device) {
  v1::DeviceLog log;
  database_.ForEachRow("SELECT change FROM device_log WHERE device = ? ORDER BY id", {device},
                       [&](Row row) { *log.add_changes() = row.Parse<v1::DeviceChange>(0); });
  return log;
}

StoredDevice DeviceStore::ReadDevice(Row row) {
  return {.id = row.Integer(0),
          .hello = row.Parse<v1::Hello>(1),
          .connected = row.Integer(2) != 0,
          .last_seen = row.TimeAt(3),
          .state = static_cast<v1::DeviceState>(row.Integer(4)),
          .paused = row.Bytes(5),
          .last_tested = row.IsNull(6) ? std::nullopt : std::optional(row.TimeAt(6)),
          .may_return = row.Integer(7) != 0,
          .is_expired = row.Integer(8) != 0};
}

v1::Hello DeviceStore::WithFreeName(v1::Hello hello) {
  const std::string wanted = hello.name();
  for (int number = 2; database_.Integer(
           "SELECT 1 FROM devices WHERE (name = ?1 OR device_id = ?1) AND device_id != ?2",
           {hello.name(), hello.device_id()});
       ++number) {
    hello.set_name(Cat(wanted, '-', number));
  }
  return hello;
}

}  // namespace reprofarm
