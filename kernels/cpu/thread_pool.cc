#include "kernels/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>

#include "kernels/float_environment.h"
#include "kernels/math/scalar.h"

namespace reprofarm {
namespace {

// A decoder's loops come microseconds apart, which is less than it takes to wake a thread. So a
// waiting thread first spins, then yields its core, and only then sleeps.
constexpr std::chrono::microseconds kSpinBeforeYield{20};
constexpr std::chrono::microseconds kSpinBeforeSleep{300};

// A thread claims 1 / kClaimsPerShare of its share of the remaining indices. Early claims are long
// runs with little contention, and the last are single indices, which even out the load.
constexpr int64_t kClaimsPerShare = 2;

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

class Spinner {
 public:
  // Pauses or yields once, and returns how long the wait has lasted.
  std::chrono::nanoseconds Spin() const {
    const auto waited = std::chrono::steady_clock::now() - start_;
    if (waited < kSpinBeforeYield) {
      Pause();
    } else {
      std::this_thread::yield();
    }
    return waited;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)) {
  for (int i = 1; i < threads; ++i) threads_.emplace_back([this] { Serve(); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
}

void ThreadPool::ForEach(int64_t count, const std::function<void(int64_t)>& work) {
  const DefaultFloatEnvironment environment;
  if (count <= 1 || size_ == 1) {
    for (int64_t i = 0; i < count; ++i) work(i);
    return;
  }
  work_ = &work;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  ++generation_;
  generation_.notify_all();
  TakeWork();
  for (const Spinner spinner; unfinished_ > 0;) spinner.Spin();
}

void ThreadPool::ForEachRange(int64_t count, int64_t length,
                              const std::function<void(int64_t, int64_t)>& work) {
  ForEach(CeilDiv(count, length),
          [&](int64_t i) { work(i * length, std::min((i + 1) * length, count)); });
}

// Only the pool's work runs on these threads, so their float environment is set once.
void ThreadPool::Serve() {
  const DefaultFloatEnvironment environment;
  for (uint32_t seen = generation_; !stopping_; seen = generation_) {
    TakeWork();
    for (const Spinner spinner; generation_ == seen;) {
      if (spinner.Spin() > kSpinBeforeSleep) generation_.wait(seen);
    }
  }
}

// A claim that was sized for one loop may be taken from the next. It is equally valid there.
void ThreadPool::TakeWork() {
  int64_t finished = 0;
  for (int64_t left = unclaimed_; left > 0; left = unclaimed_) {
    const int64_t claim = CeilDiv(left, kClaimsPerShare * size_);
    left = unclaimed_.fetch_sub(claim);
    for (const int64_t rest = std::max<int64_t>(left - claim, 0); left > rest; --left) {
      (*work_)(count_ - left);
      ++finished;
    }
  }
  if (finished > 0) unfinished_ -= finished;
}

}  // namespace reprofarm
