// The pauses between an agent's attempts to connect. They grow, and their jitter keeps a fleet from
// coming back all at once.
#pragma once

#include <algorithm>
#include <random>

#include "base/format/quantities.h"

namespace reprofarm {

class Backoff {
 public:
  Duration Next() {
    constexpr Duration kLongest = std::chrono::seconds(10);
    std::uniform_int_distribution<int64_t> jitter(ceiling_.count() / 2, ceiling_.count());
    ceiling_ = std::min(2 * ceiling_, kLongest);
    return Duration(jitter(random_));
  }

 private:
  Duration ceiling_{200};
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace reprofarm
