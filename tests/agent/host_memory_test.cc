#include "kernels/cpu/host.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

TEST(HostMemoryTest, TheTightestControlGroupAroundTheProcessCounts) {
  const TemporaryFolder root;
  const auto put = [&](const char* file, const char* text) { PutFile(root.path() / file, text); };
  put("proc/meminfo", "MemTotal:   100 kB\nMemFree: 1 kB\nMemAvailable:   50 kB\n");
  EXPECT_EQ(ReadHostMemory(root.path()).available, 50 * 1024);

  put("proc/self/cgroup", "0::/jobs/one\n");
  put("sys/fs/cgroup/jobs/one/memory.max", "max\n");
  put("sys/fs/cgroup/jobs/memory.max", "9000\n");
  put("sys/fs/cgroup/jobs/memory.current", "8000\n");
  put("sys/fs/cgroup/jobs/memory.stat", "anon 5000\ninactive_file 3000\n");
  EXPECT_EQ(ReadHostMemory(root.path()).available, 4000);
  EXPECT_EQ(ReadHostMemory(root.path()).total, 9000);

  put("proc/self/cgroup", "5:cpu:/other\n4:memory:/job\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "700\n");
  put("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "200\n");
  EXPECT_EQ(ReadHostMemory(root.path()).available, 500);
}

}  // namespace
}  // namespace reprofarm
