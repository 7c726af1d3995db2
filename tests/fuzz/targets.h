// Feeds any bytes to the readers of users' files, for libFuzzer and for the test that replays them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/system/files.h"

namespace reprofarm {

// While one lives, the hub is off and every cache lies in its temporary folder.
class FuzzTargets {
 public:
  FuzzTargets();
  FuzzTargets(const FuzzTargets&) = delete;
  FuzzTargets& operator=(const FuzzTargets&) = delete;
  ~FuzzTargets();

  // `target` is a name in seeds.txt. Returns whether its reader took the input. Any failure but a
  // refusal is a bug, and is thrown.
  bool Feed(std::string_view target, std::string_view input) const;

 private:
  TemporaryFolder folder_;
  std::map<std::string, std::optional<std::string>> variables_before_;
};

}  // namespace reprofarm
