// A scope guard under which this thread rounds to nearest and keeps subnormals. Any loaded library
// can change either setting, so all host arithmetic that affects a digest runs under one.
#pragma once

#include <cfenv>

namespace reprofarm {

class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace reprofarm
