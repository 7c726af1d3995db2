#include "kernels/cpu/thread_pool.h"

#include <chrono>

#include "kernels/float_environment.h"

namespace reprofarm {
namespace {

// A decoder's loops come microseconds apart, which is less than it takes to wake a thread.
constexpr std::chrono::microseconds kSpinBeforeSleep{200};

template <typename T>
void WaitWhileEqual(const std::atomic<T>& value, T old) {
  const auto sleep_at = std::chrono::steady_clock::now() + kSpinBeforeSleep;
  while (value == old && std::chrono::steady_clock::now() < sleep_at) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) threads_.emplace_back([this] { Serve(); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
}

void ThreadPool::ForEach(int64_t count, const std::function<void(int64_t)>& work) {
  work_ = &work;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  if (count > 1) {
    ++generation_;
    generation_.notify_all();
  }
  TakeWork();
  while (unfinished_ > 0) std::this_thread::yield();
}

void ThreadPool::Serve() {
  for (uint32_t seen = generation_; !stopping_; seen = generation_) {
    TakeWork();
    WaitWhileEqual(generation_, seen);
  }
}

void ThreadPool::TakeWork() {
  const DefaultFloatEnvironment environment;
  int64_t finished = 0;
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    (*work_)(count_ - left);
    ++finished;
  }
  unfinished_ -= finished;
}

}  // namespace reprofarm
