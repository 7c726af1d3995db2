// The coordinator's time types, and a timer for work that must not be done too often.
#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <chrono>
#include <functional>

#include "base/format/quantities.h"

namespace reprofarm {

// The coordinator's own wall clock decides every deadline; no agent's does.
using Time = std::chrono::time_point<std::chrono::system_clock, Duration>;
using Clock = std::function<Time()>;

inline Time WallClock() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

inline google::protobuf::Timestamp ToTimestamp(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(seconds.time_since_epoch().count());
  timestamp.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(time - seconds).count()));
  return timestamp;
}

inline Time ToTime(const google::protobuf::Timestamp& timestamp) {
  return Time(std::chrono::seconds(timestamp.seconds())) +
         std::chrono::floor<Duration>(std::chrono::nanoseconds(timestamp.nanos()));
}

// A stretch of time in which something is not done again. A clock that is set back ends it.
class Cooldown {
 public:
  void Begin(Time now, Duration length) {
    start_ = now;
    end_ = now + length;
  }
  void End() { end_ = start_; }
  bool Lasts(Time now) const { return now >= start_ && now < end_; }

 private:
  Time start_;
  Time end_;
};

}  // namespace reprofarm
