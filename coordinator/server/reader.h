// Answers questions from read-only connections, so that they never hold up a result or each other.
// Safe from any thread.
#pragma once

#include <future>
#include <mutex>

#include "coordinator/store/store.h"
#include "proto/comparison.pb.h"

namespace reprofarm {

class FarmReader {
 public:
  explicit FarmReader(Path database) : database_(std::move(database)) {}

  // Throws ErrorKind::kDenied unless the token has the role; see auth/tokens.h.
  void Authorize(const std::string& token, v1::Role role);

  v1::DeviceList Devices(const v1::ListDevicesRequest& request = {});
  v1::RunList Runs(const v1::ListRunsRequest& request);
  // These throw ErrorKind::kNotFound for an unknown run.
  v1::Run Run(int64_t run);
  // A large run in progress is judged in the background, every few seconds while it is asked for.
  v1::Report Report(int64_t run);
  // The result can only be serialized. That saves decoding a stored report, which may be large.
  v1::Report ReportToSend(int64_t run);
  v1::Comparison Compare(const v1::CompareRequest& request);

  // Gives `question` one snapshot of the store.
  template <typename Question>
  auto Ask(Question question) {
    std::invoke_result_t<Question, Store&> answer;
    Read([&](Store& store) { answer = question(store); });
    return answer;
  }

 private:
  struct Draft {
    std::shared_future<v1::Report> report;
    std::shared_future<v1::Report> next;
    std::chrono::steady_clock::time_point begun;  // When the newer of the two was begun.
  };

  void Read(const std::function<void(Store&)>& work);
  v1::Report CurrentReport(int64_t run);
  std::shared_future<v1::Report> DraftOf(const v1::Run& run);

  Path database_;
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Store>> idle_;
  std::mutex drafts_mutex_;
  std::map<int64_t, Draft> drafts_;  // It comes last, so that its threads end first.
};

}  // namespace reprofarm
