// Tells at little cost whether an open run may have a finding, so that a run whose results all
// agree is not judged while its devices work.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "coordinator/store/store.h"

namespace reprofarm {

class MismatchWatch {
 public:
  void See(Store& store, const v1::SuiteCase& suite_case, const StoredTask& task,
           const v1::Result& result);

  // Call it if there may be results that See was not given, as after a restart.
  void AssumeMismatch() { has_mismatch_ = true; }

  bool has_mismatch() const { return has_mismatch_; }

 private:
  bool has_mismatch_ = false;
  // The first input digest and digest seen, by case, and for groups by variation and device model.
  std::map<std::tuple<int, int, std::string>, std::string> first_;
};

}  // namespace reprofarm
