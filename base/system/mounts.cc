#include "base/system/mounts.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

namespace reprofarm {
namespace {

// A FUSE file system is known by what follows "fuse.".
constexpr auto kNetworkTypes = std::to_array<std::string_view>(
    {"afs",       "beegfs", "blobfuse2", "ceph",   "ceph-fuse",     "cifs",  "gcsfuse", "gfs2",
     "glusterfs", "gpfs",   "juicefs",   "lustre", "mountpoint-s3", "nfs",   "nfs4",    "ocfs2",
     "panfs",     "rclone", "s3fs",      "smb3",   "smbfs",         "sshfs", "wekafs"});

// Decodes mountinfo's octal escapes, such as \040 for a space.
std::string Unescape(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    const std::string digits = text.substr(at + 1, 3);
    unsigned char byte = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), byte, 8);
    text.replace(at, 4, 1, static_cast<char>(byte));
  }
  return text;
}

}  // namespace

std::string NetworkFileSystemOf(const Path& folder) {
  const Path table = "/proc/self/mountinfo";
  if (!Exists(table)) return "";
  return NetworkFileSystemOf(std::filesystem::canonical(folder), ReadFile(table, INT32_MAX));
}

// A line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS".
std::string NetworkFileSystemOf(const Path& folder, std::string_view mountinfo) {
  std::string type;
  size_t longest = 0;
  std::istringstream lines{std::string(mountinfo)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string field;
    for (int i = 0; i < 5; ++i) fields >> field;
    const Path point = Unescape(field);
    if (std::ranges::mismatch(point, folder).in1 != point.end() || point.native().size() < longest)
      continue;
    longest = point.native().size();
    while (field != "-" && fields >> field) {
    }
    fields >> type;
  }
  const std::string kind = type.substr(type.find('.') + 1);
  return std::ranges::count(kNetworkTypes, kind) > 0 ? type : "";
}

}  // namespace reprofarm
