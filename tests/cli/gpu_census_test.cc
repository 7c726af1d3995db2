#include "cli/client/gpu_census.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

TEST(GpuCensusTest, CountsNvidiaGpusAndNothingElse) {
  const TemporaryFolder root;
  const auto add_pci = [&](const char* address, const char* vendor, const char* device_class) {
    PutFile(root.path() / "sys/bus/pci/devices" / address / "vendor", vendor);
    PutFile(root.path() / "sys/bus/pci/devices" / address / "class", device_class);
  };
  add_pci("gpu", "0x10de\n", "0x030200\n");
  add_pci("nvswitch", "0x10de\n", "0x068000\n");
  add_pci("console", "0x1a03\n", "0x030000\n");
  for (const char* node : {"nvidia0", "nvidia12", "nvidiactl", "nvidia-uvm", "null"}) {
    PutFile(root.path() / "dev" / node, "");
  }
  EXPECT_EQ(CountGpuHardware(root.path()).on_the_bus, 1);
  EXPECT_EQ(CountGpuHardware(root.path()).device_nodes, 2);
  EXPECT_EQ(CountGpuHardware(root.path() / "empty").on_the_bus, 0);
}

}  // namespace
}  // namespace reprofarm
