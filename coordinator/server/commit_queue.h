// The one thread that uses the Farm. Jobs that arrive during a commit share the next one, so the
// cost of syncing the disk is spread over them. Safe from any thread.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "coordinator/server/farm.h"

namespace reprofarm {

class CommitQueue {
 public:
  using Work = std::function<void(Farm&)>;
  // Called on the queue's thread after the commit, with the Error of the work or of the commit.
  using Done = std::function<void(const std::optional<Error>&)>;

  explicit CommitQueue(Farm& farm);
  CommitQueue(const CommitQueue&) = delete;
  CommitQueue& operator=(const CommitQueue&) = delete;
  // Finishes the jobs that were posted.
  ~CommitQueue() = default;

  void Post(Work work, Done done);
  // Returns once the work is committed, or throws its Error.
  void Call(Work work);

  // Why results cannot be committed; empty if they can.
  std::string CommitFailure();

 private:
  struct Job {
    Work work;
    Done done;
    std::optional<Error> failure;
  };

  void Serve(const std::stop_token& stop);
  // Returns why the commit failed, or nothing.
  std::string CommitTogether(std::vector<Job>& jobs);

  Farm& farm_;
  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::vector<Job> jobs_;
  std::string trouble_;
  std::chrono::steady_clock::time_point last_commit_ = std::chrono::steady_clock::now();
  std::jthread thread_;
};

}  // namespace reprofarm
