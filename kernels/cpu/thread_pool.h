#pragma once

#include <atomic>
#include <cstddef>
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

  int size() const { return size_; }

  // Calls `work` for each index below `count` under a DefaultFloatEnvironment, and returns when all
  // calls have. `work` must not throw.
  void ForEach(int64_t count, const std::function<void(int64_t)>& work);
  // The same for the ranges of `length` indices that cover those below `count`; the last may be
  // shorter.
  void ForEachRange(int64_t count, int64_t length,
                    const std::function<void(int64_t begin, int64_t end)>& work);

 private:
  static constexpr size_t kApart = 128;  // Processors fetch cache lines in pairs.

  void Serve();
  void TakeWork();

  // A loop is published by the store to `unclaimed_`, and stays valid while `unfinished_` > 0. The
  // caller waits for the work and not for the threads, so one that is descheduled delays nothing.
  // The counters lie apart, so that those who wait on one do not slow those who change another.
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
