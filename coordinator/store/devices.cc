#include "base/error.h"
#include "coordinator/store/schema.h"
#include "coordinator/store/store.h"

namespace reprofarm {
namespace {

// A token has 256 random bits, so a fast hash with no salt is enough.
Blob Hashed(const std::string& secret) { return {Sha256::Of(secret)}; }

}  // namespace

Store::Store(const Path& path, Database::Mode mode) : database_(path, mode) {
  if (mode == Database::Mode::kWriter) Migrate(database_, path);
}

void Store::AddToken(const std::string& token, Role role, Time now) {
  database_.Execute("INSERT INTO tokens (hash, role, issued_at) VALUES (?, ?, ?)",
                    {Hashed(token), static_cast<int64_t>(role), now});
}

Role Store::RoleOf(const std::string& token) {
  return static_cast<Role>(
      database_.Integer("SELECT role FROM tokens WHERE hash = ?", {Hashed(token)}).value_or(0));
}

bool Store::EnrolDevice(const v1::Hello& hello, const std::string& secret, Time now) {
  if (database_.Execute("UPDATE devices SET secret_hash = ? WHERE device_id = ?",
                        {Hashed(secret), hello.device_id()}) > 0) {
    return false;
  }
  const v1::Hello named = WithFreeName(hello);
  database_.Execute(
      "INSERT INTO devices (device_id, name, secret_hash, hello, once, last_seen)"
      " VALUES (?, ?, ?, ?, ?, ?)",
      {named.device_id(), named.name(), Hashed(secret), Blob{named.SerializeAsString()},
       int64_t{named.once() ? 1 : 0}, now});
  return true;
}

std::optional<int64_t> Store::Authenticate(const std::string& device_id,
                                           const std::string& secret) {
  return database_.Integer("SELECT id FROM devices WHERE device_id = ? AND secret_hash = ?",
                           {device_id, Hashed(secret)});
}

StoredDevice Store::MarkConnected(int64_t device, const v1::Hello& hello, Time now) {
  const v1::Hello named = WithFreeName(hello);
  database_.Execute(
      "UPDATE devices SET name = ?, hello = ?, once = ?, connected = 1, last_seen = ?, paused = ''"
      " WHERE id = ?",
      {named.name(), Blob{named.SerializeAsString()}, int64_t{named.once() ? 1 : 0}, now, device});
  return FindDevice(named.name());
}

void Store::MarkDisconnected(int64_t device, Time now) {
  database_.Execute("UPDATE devices SET connected = 0, last_seen = ? WHERE id = ?", {now, device});
}

void Store::MarkAllDisconnected(Time now) {
  database_.Execute("UPDATE devices SET connected = 0, last_seen = ? WHERE connected", {now});
}

void Store::SetPaused(int64_t device, const std::string& reason) {
  database_.Execute("UPDATE devices SET paused = ? WHERE id = ?", {reason, device});
}

std::vector<StoredDevice> Store::Devices() {
  std::vector<StoredDevice> devices;
  database_.ForEachRow(
      "SELECT id, hello, connected, last_seen, state, paused, last_tested FROM devices ORDER BY "
      "name",
      {}, [&](Row row) { devices.push_back(ReadDevice(row)); });
  return devices;
}

StoredDevice Store::FindDevice(const std::string& name) {
  std::optional<StoredDevice> device;
  database_.ForEachRow(
      "SELECT id, hello, connected, last_seen, state, paused, last_tested FROM devices"
      " WHERE name = ?1 OR device_id = ?1 ORDER BY name = ?1 DESC LIMIT 1",
      {name}, [&](Row row) { device = ReadDevice(row); });
  if (!device) {
    throw Error(ErrorKind::kNotFound, "there is no device \"", name,
                "\"; `reprofarm devices` lists them");
  }
  return *device;
}

void Store::ChangeDevice(int64_t device, const v1::DeviceChange& change) {
  const int64_t state = change.state();
  database_.Execute("UPDATE devices SET state = ? WHERE id = ?", {state, device});
  database_.Execute(
      "UPDATE roster SET state = ? WHERE device = ? AND run IN (SELECT id FROM runs WHERE state = "
      "?)",
      {state, device, int64_t{v1::RUN_STATE_RUNNING}});
  database_.Execute("INSERT INTO device_log (device, change) VALUES (?, ?)",
                    {device, Blob{change.SerializeAsString()}});
}

v1::DeviceLog Store::DeviceLog(int64_t device) {
  v1::DeviceLog log;
  database_.ForEachRow("SELECT change FROM device_log WHERE device = ? ORDER BY id", {device},
                       [&](Row row) { *log.add_changes() = row.Parse<v1::DeviceChange>(0); });
  return log;
}

StoredDevice Store::ReadDevice(Row row) {
  return {.id = row.Integer(0),
          .hello = row.Parse<v1::Hello>(1),
          .connected = row.Integer(2) != 0,
          .last_seen = row.TimeAt(3),
          .state = static_cast<v1::DeviceState>(row.Integer(4)),
          .paused = row.Bytes(5),
          .last_tested = row.IsNull(6) ? std::nullopt : std::optional(row.TimeAt(6))};
}

v1::Hello Store::WithFreeName(v1::Hello hello) {
  const std::string wanted = hello.name();
  for (int number = 2; database_.Integer("SELECT 1 FROM devices WHERE name = ? AND device_id != ?",
                                         {hello.name(), hello.device_id()});
       ++number) {
    hello.set_name(Cat(wanted, '-', number));
  }
  return hello;
}

}  // namespace reprofarm
