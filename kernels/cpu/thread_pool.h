// A pool that spreads loops over a fixed set of threads, including the caller's. Only one thread
// may call it at a time.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace reprofarm {

class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  // Calls `work` for each index below `count` under a DefaultFloatEnvironment, and returns when all
  // calls have. `work` must not throw.
  void ForEach(int64_t count, const std::function<void(int64_t)>& work);
  // Like ForEach, but passes ranges of `length` indices. The last range may be shorter.
  void ForEachRange(int64_t count, int64_t length,
                    const std::function<void(int64_t begin, int64_t end)>& work);

 private:
  static constexpr size_t kApart = 128;  // Processors fetch cache lines in pairs.

  void Serve();
  void TakeWork();

  // A loop is published by the store to `unclaimed_`, and stays valid while `unfinished_` > 0. The
  // caller waits for the work and not for the threads, so an idle thread that is descheduled delays
  // nothing. The counters are on separate cache lines to avoid false sharing.
  alignas(kApart) std::atomic<int64_t> unclaimed_ = 0;
  alignas(kApart) std::atomic<int64_t> unfinished_ = 0;
  alignas(kApart) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
  const std::function<void(int64_t)>* work_ = nullptr;
  int64_t count_ = 0;
  int size_;
  std::vector<std::jthread> threads_;
};

}  // namespace reprofarm
