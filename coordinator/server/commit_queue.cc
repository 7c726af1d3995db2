#include "coordinator/server/commit_queue.h"

#include <future>
#include <utility>

#include "base/format/quantities.h"

namespace reprofarm {
namespace {

// Deadlines and leases are looked at this often even when nothing arrives.
constexpr Duration kTick{200};
constexpr Duration kStall = std::chrono::minutes(2);

}  // namespace

CommitQueue::CommitQueue(Farm& farm)
    : farm_(farm), thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void CommitQueue::Post(Work work, Done done) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back({.work = std::move(work), .done = std::move(done)});
  has_jobs_.notify_one();
}

void CommitQueue::Call(Work work) {
  const auto promise = std::make_shared<std::promise<std::optional<Error>>>();
  std::future<std::optional<Error>> outcome = promise->get_future();
  Post(std::move(work),
       [promise](const std::optional<Error>& failure) { promise->set_value(failure); });
  if (const std::optional<Error> failure = outcome.get()) throw Error(*failure);
}

std::string CommitQueue::CommitFailure() {
  const std::scoped_lock lock(mutex_);
  if (std::chrono::steady_clock::now() - last_commit_ < kStall) return trouble_;
  return Cat("the database has taken no commit for ", FormatDuration(kStall));
}

void CommitQueue::Serve(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_jobs_.wait_for(lock, stop, kTick, [this] { return !jobs_.empty(); });
    std::vector<Job> jobs = std::exchange(jobs_, {});
    lock.unlock();
    if (jobs.empty() && stop.stop_requested()) return;
    const std::string trouble = CommitTogether(jobs);
    lock.lock();
    trouble_ = trouble;
    last_commit_ = std::chrono::steady_clock::now();
    lock.unlock();
    for (const Job& job : jobs) job.done(job.failure);
  }
}

std::string CommitQueue::CommitTogether(std::vector<Job>& jobs) {
  try {
    farm_.Commit([&] {
      for (Job& job : jobs) job.failure = farm_.Try([&] { job.work(farm_); });
    });
  } catch (const Error& failure) {
    for (Job& job : jobs) job.failure = failure;
    return failure.what();
  }
  return "";
}

}  // namespace reprofarm
