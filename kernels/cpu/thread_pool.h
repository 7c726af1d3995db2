#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace reprofarm {

// Spreads loops over a fixed set of threads, the caller's among them. One thread calls it at a
// time.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(threads_.size()) + 1; }

  // Calls `work` for each index below `count` under a DefaultFloatEnvironment, and returns when all
  // calls have. `work` must not throw.
  void ForEach(int64_t count, const std::function<void(int64_t)>& work);

 private:
  void Serve();
  void TakeWork();

  // A loop is published by the store to `unclaimed_`, and stays valid while `unfinished_` > 0. The
  // caller waits for the work and not for the threads, so one that is descheduled delays nothing.
  const std::function<void(int64_t)>* work_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> unclaimed_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
  std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace reprofarm
