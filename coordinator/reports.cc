#include "coordinator/reports.h"

#include "coordinator/verdict/drift.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

v1::Device DescribeDevice(const StoredDevice& stored, Time now) {
  const v1::Hello& hello = stored.hello;
  v1::Device device;
  device.set_name(hello.name());
  device.set_id(hello.device_id());
  device.set_connected(stored.connected);
  device.set_architecture(hello.environment().architecture());
  device.set_model(hello.environment().model());
  *device.mutable_environment() = hello.environment().settings();
  *device.mutable_labels() = hello.labels();
  device.set_once(hello.once());
  device.set_drill(hello.drill());
  *device.mutable_last_seen() = ToTimestamp(stored.connected ? now : stored.last_seen);
  return device;
}

v1::Report BuildReport(Store& store, int64_t run, Time now) {
  const Evidence evidence = store.LoadEvidence(run);
  v1::Report report = Judge(evidence).report;
  const auto find_transcript = [&](const Digest& digest) { return store.FindTranscript(digest); };
  for (v1::Drift& drift : MeasureDrift(evidence, find_transcript)) {
    *report.add_drift() = std::move(drift);
  }
  for (const StoredDevice& device : store.Roster(run))
    *report.add_devices() = DescribeDevice(device, now);
  return report;
}

}  // namespace reprofarm
