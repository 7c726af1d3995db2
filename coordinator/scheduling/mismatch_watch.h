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

  // For results that it has not seen, as after a restart.
  void AssumeMismatch() { has_mismatch_ = true; }

  bool has_mismatch() const { return has_mismatch_; }

 private:
  bool has_mismatch_ = false;
  // The first input and digest of each case. If it is judged by group, of each variation on each
  // model of device.
  std::map<std::tuple<int, int, std::string>, std::string> first_;
};

}  // namespace reprofarm
