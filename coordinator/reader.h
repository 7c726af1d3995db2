// Answers questions from a read-only connection, so that they never hold up a result. Safe from any
// thread.
#pragma once

#include <mutex>

#include "coordinator/store/store.h"
#include "proto/comparison.pb.h"

namespace reprofarm {

class FarmReader {
 public:
  explicit FarmReader(const Path& database) : store_(database, Database::Mode::kReader) {}

  // Throws ErrorKind::kDenied unless the token has this role. An operator is a viewer too.
  void Authorize(const std::string& token, Role role);

  v1::DeviceList Devices(const v1::ListDevicesRequest& request = {});
  v1::RunList Runs(const v1::ListRunsRequest& request);
  // These throw ErrorKind::kNotFound for an unknown run.
  v1::Run Run(int64_t run);
  v1::Report Report(int64_t run);
  v1::Comparison Compare(const v1::CompareRequest& request);

  // Gives `question` one snapshot of the store.
  template <typename Question>
  auto Ask(Question question) {
    std::invoke_result_t<Question, Store&> answer;
    Read([&] { answer = question(store_); });
    return answer;
  }

 private:
  void Read(const std::function<void()>& work);

  std::mutex mutex_;
  Store store_;
};

}  // namespace reprofarm
