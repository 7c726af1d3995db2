#include "base/system/mounts.h"

#include "tests/support.h"

namespace reprofarm {
namespace {

constexpr std::string_view kMounts = R"(20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 0:40 / /home rw shared:5 master:1 - nfs4 files:/home rw
22 21 8:2 / /home/scratch rw - xfs /dev/sdb rw
23 20 0:41 / /my\040data rw - lustre mgs:/fs rw
24 20 0:42 / /remote rw - fuse.sshfs host: rw
25 20 0:43 / /covered rw - nfs files:/covered rw
26 25 0:44 / /covered rw - tmpfs tmpfs rw
)";

TEST(MountsTest, TheInnermostAndLatestMountDecides) {
  const std::map<std::string, std::string> types = {
      {"/var/farm", ""},    {"/home/farm", "nfs4"},      {"/home/scratch/farm", ""},
      {"/homestead", ""},   {"/my data/farm", "lustre"}, {"/remote", "fuse.sshfs"},
      {"/covered/farm", ""}};
  for (const auto& [folder, type] : types)
    EXPECT_EQ(NetworkFileSystemOf(folder, kMounts), type) << folder;
}

}  // namespace
}  // namespace reprofarm
