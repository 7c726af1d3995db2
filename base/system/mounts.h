// Which kind of file system a folder is on.
#pragma once

#include <string>
#include <string_view>

#include "base/system/files.h"

namespace reprofarm {

// The type of the network file system that holds this existing folder, such as "nfs4". Empty for
// any other, and where Linux does not say.
std::string NetworkFileSystemOf(const Path& folder);

// The same for an absolute path with no links in it, given the text of /proc/self/mountinfo.
std::string NetworkFileSystemOf(const Path& folder, std::string_view mountinfo);

}  // namespace reprofarm
