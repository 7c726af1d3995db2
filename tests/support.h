// What the tests outside kernels/ share.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "base/error.h"
#include "base/system/files.h"

namespace reprofarm {

// The message of the Error of this kind that `work` throws; otherwise, what happened instead.
inline std::string MessageOf(ErrorKind kind, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind() == kind ? error.what() : "(an error of another kind)";
  }
  return "(no error)";
}

// Creates the file's folders too.
inline void PutFile(const Path& path, std::string_view contents) {
  std::filesystem::create_directories(path.parent_path());
  WriteFile(path, {contents});
}

}  // namespace reprofarm
