#include "agent/worker/executor.h"

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "agent/probes/texts.h"
#include "agent/workloads/command.h"
#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "base/system/process.h"
#include "proto/cases/case.h"
#include "proto/outputs.h"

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

v1::Timing Repeat(Workload& workload, int64_t repeats, Drill& drill, Tally& tally,
                  CardMonitor& monitor) {
  v1::Timing timing;
  timing.set_warm_up_microseconds(workload.WarmUp());
  std::vector<double> times;
  do {
    times.push_back(workload.Execute(drill, tally));
    monitor.Sample();
  } while (std::ssize(times) < repeats && !tally.IsFull());
  std::ranges::sort(times);
  timing.set_least_microseconds(times.front());
  timing.set_median_microseconds(times[(times.size() - 1) / 2]);
  timing.set_most_microseconds(times.back());
  return timing;
}

}  // namespace

v1::Outcome Executor::Run(const v1::Task& task) {
  v1::Outcome outcome;
  CardMonitor monitor(options_.card, options_.is_slice,
                      /*own_processes=*/backend_.info().is_gpu ? 1 : 0);
  earlier_drill_hits_ = options_.drill.hits();
  std::unique_ptr<Workload> workload;
  try {
    workload = MakeWorkload(task, monitor, outcome);
    if (workload != nullptr) Execute(*workload, task, monitor, outcome);
  } catch (const CommandFailure& failure) {
    SetProblem(outcome, failure.problem_kind(), failure.what());
    outcome.mutable_problem()->mutable_log()->Add(failure.log().begin(), failure.log().end());
  } catch (const Error& error) {
    SetProblem(outcome, ProblemKindOf(error), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    SetProblem(outcome, v1::PROBLEM_KIND_SKIPPED, error.what());
  } catch (const std::bad_alloc&) {
    SetProblem(outcome, v1::PROBLEM_KIND_SKIPPED, "the host is out of memory");
  } catch (const std::exception& error) {
    SetProblem(outcome, v1::PROBLEM_KIND_FAILED, error.what());
  }
  Complete(workload.get(), task, outcome);
  workload.reset();
  if (outcome.has_problem() || outcome.inputs_changed()) model_.reset();
  monitor.Finish(outcome);
  return outcome;
}

void Executor::Complete(const Workload* workload, const v1::Task& task,
                        v1::Outcome& outcome) const {
  if (workload != nullptr) {
    outcome.set_library(Printable(workload->Library(), kMaxLibraryBytes));
    if (!workload->NotedInputs().empty())
      outcome.set_input_digest(Sha256::Of(outcome.input_digest() + workload->NotedInputs()));
    outcome.set_threads(workload->Threads(backend_));
    workload->AddReach(outcome);
  }
  if (options_.drill.is_on()) outcome.set_drill_hits(options_.drill.hits() - earlier_drill_hits_);
  if (!KindOf(task.spec()).HasTranscript(task.spec())) {
    outcome.clear_transcript();
    if (outcome.has_probe()) outcome.mutable_probe()->mutable_sighting()->clear_transcript();
  }
}

std::unique_ptr<Workload> Executor::MakeWorkload(const v1::Task& task, CardMonitor& monitor,
                                                 v1::Outcome& outcome) {
  CheckCase(task.spec());
  backend_.SetThreads(std::min<int>(task.variation().threads(), kMaxThreads));
  if (task.spec().workload_case() != v1::Case::kModel) model_.reset();
  switch (task.spec().workload_case()) {
    case v1::Case::kGemm:
    case v1::Case::kOperation:
      return MakeSingleWorkload(backend_, task, options_.uploads);
    case v1::Case::kModel:
      if (!OpenModel(task.spec(), outcome)) return nullptr;
      return MakeModelWorkload(*model_, task, options_.progress);
    case v1::Case::kCommand:
      return MakeCommandWorkload(options_.device, task, options_.programs, options_.scratch,
                                 options_.progress);
    case v1::Case::kScreen:
      return MakeScreenWorkload(backend_, task.spec().screen());
    case v1::Case::kMemory:
      return MakeMemoryWorkload(backend_, task.spec().memory(),
                                [&monitor] { return monitor.SeesOthers(); });
    case v1::Case::WORKLOAD_NOT_SET:
      break;
  }
  throw Error(ErrorKind::kInternal, "a case of an unknown kind passed its check");
}

void Executor::Execute(Workload& workload, const v1::Task& task, CardMonitor& monitor,
                       v1::Outcome& outcome) {
  options_.drill.BeginTask(backend_, task.lease().attempt());
  if (task.has_probe()) {
    v1::ProbeResult& result = *outcome.mutable_probe() =
        workload.Probe(backend_, task, options_.drill);
    if (model_ == nullptr || task.probe().has_record()) return;
    return AddTexts(model_->source(), task.spec().model(),
                    *result.mutable_sighting()->mutable_transcript());
  }
  outcome.set_input_digest(workload.InputDigest());
  Tally tally(outcome, [&] {
    v1::Outcome so_far = outcome;
    Complete(&workload, task, so_far);
    options_.so_far(std::move(so_far));
  });
  *outcome.mutable_timing() = Repeat(workload, task.repeats(), options_.drill, tally, monitor);

  Soak(workload, task, monitor, tally);
  if (workload.HoldsInputs() && workload.InputDigest() != outcome.input_digest()) {
    tally.NoteChangedInputs();
  }
  workload.CheckReach();
}

void Executor::Soak(Workload& workload, const v1::Task& task, CardMonitor& monitor, Tally& tally) {
  const Duration soak(task.soak_ms());
  const SteadyClock::time_point start = SteadyClock::now();
  for (Duration done{}; done < soak && !tally.IsFull();
       done = std::chrono::floor<Duration>(SteadyClock::now() - start)) {
    options_.progress("soaking", done.count(), soak.count());
    if (task.pulse_ms() > 0 && done.count() / task.pulse_ms() % 2 == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    workload.Soak(options_.drill, tally);
    monitor.Sample();
  }
}

bool Executor::OpenModel(const v1::Case& spec, v1::Outcome& outcome) {
  const std::string key = spec.model().content_hash() + spec.arithmetic();
  if (model_ != nullptr && model_key_ == key) return true;
  model_.reset();
  PinnedModel pinned = FindPinnedModel(spec.model(), options_.models, options_.progress);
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
