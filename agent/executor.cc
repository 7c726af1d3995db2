#include "agent/executor.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/format.h"
#include "base/process.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxReasonBytes = 600;

void SetProblem(v1::Outcome& outcome, v1::ProblemKind kind, std::string_view reason) {
  outcome.mutable_problem()->set_kind(kind);
  outcome.mutable_problem()->set_reason(Printable(reason, kMaxReasonBytes));
}

v1::ProblemKind ProblemKindOf(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::kBadInput:
    case ErrorKind::kNotFound:
    case ErrorKind::kOutOfMemory:
      return v1::PROBLEM_KIND_SKIPPED;
    case ErrorKind::kNonFinite:
      return v1::PROBLEM_KIND_NON_FINITE;
    default:
      return v1::PROBLEM_KIND_FAILED;
  }
}

v1::Timing Repeat(Workload& workload, int64_t repeats, Drill& drill, Tally& tally) {
  v1::Timing timing;
  timing.set_warm_up_microseconds(workload.WarmUp());
  std::vector<double> times;
  do {
    times.push_back(workload.Execute(drill, tally));
  } while (std::ssize(times) < repeats && !tally.IsFull());
  std::ranges::sort(times);
  timing.set_least_microseconds(times.front());
  timing.set_median_microseconds(times[(times.size() - 1) / 2]);
  timing.set_most_microseconds(times.back());
  return timing;
}

}  // namespace

Executor::Executor(Backend& backend, ModelAccess access, Drill drill, Progress progress)
    : backend_(backend),
      access_(std::move(access)),
      drill_(std::move(drill)),
      progress_(std::move(progress)) {}

v1::Outcome Executor::Run(const v1::Task& task) {
  v1::Outcome outcome;
  try {
    Execute(task, outcome);
  } catch (const Error& error) {
    SetProblem(outcome, ProblemKindOf(error), error.what());
  } catch (const std::bad_alloc&) {
    SetProblem(outcome, v1::PROBLEM_KIND_SKIPPED, "the host is out of memory");
  } catch (const std::exception& error) {
    SetProblem(outcome, v1::PROBLEM_KIND_FAILED, error.what());
  }
  if (outcome.has_problem()) model_.reset();
  if (!HasTranscript(task.spec())) outcome.clear_transcript();
  return outcome;
}

void Executor::Execute(const v1::Task& task, v1::Outcome& outcome) {
  const v1::Case& spec = task.spec();
  CheckCase(spec);
  backend_.SetThreads(std::min<int>(task.variation().threads(), kMaxThreads));
  std::unique_ptr<Workload> workload;
  if (spec.has_gemm()) {
    model_.reset();
    workload = MakeGemmWorkload(backend_, spec);
  } else if (OpenModel(spec, outcome)) {
    workload = MakeModelWorkload(*model_, spec.model(), task.variation(), progress_);
  } else {
    return;
  }

  outcome.set_library(Printable(workload->Library(), kMaxNameBytes));
  if (!IsReproducible(spec.arithmetic()) && !backend_.info().is_gpu) {
    outcome.set_threads(backend_.threads());
  }
  outcome.set_input_digest(workload->InputDigest());
  Tally tally(outcome);
  *outcome.mutable_timing() = Repeat(*workload, task.repeats(), drill_, tally);

  const Duration soak(task.soak_ms());
  const SteadyClock::time_point start = SteadyClock::now();
  for (Duration done{}; done < soak && !tally.IsFull();
       done = std::chrono::floor<Duration>(SteadyClock::now() - start)) {
    progress_("soaking", done.count(), soak.count());
    workload->Soak(drill_, tally);
  }
}

bool Executor::OpenModel(const v1::Case& spec, v1::Outcome& outcome) {
  const std::string key = spec.model().content_hash() + spec.arithmetic();
  if (model_ != nullptr && model_key_ == key) return true;
  model_.reset();
  PinnedModel pinned = FindPinnedModel(spec.model(), access_, progress_);
  if (pinned.source == nullptr) {
    SetProblem(outcome, v1::PROBLEM_KIND_STALE_MODEL,
               Cat("its copy of ", spec.model().model(), " is not the submitter's"));
    outcome.mutable_problem()->set_found_hash(pinned.found_hash);
    return false;
  }
  model_ = std::make_unique<DeviceModel>(backend_, std::move(pinned.source), spec.arithmetic());
  model_key_ = key;
  return true;
}

}  // namespace reprofarm
