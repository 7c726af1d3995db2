#include "agent/worker/card_monitor.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

#include "agent/workloads/workload.h"
#include "base/system/files.h"
#include "kernels/reference/reference_backend.h"
#include "proto/conditions.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;

class ScriptedCard final : public NvidiaCard {
 public:
  explicit ScriptedCard(std::vector<CardReading> readings) : readings_(std::move(readings)) {}

  std::string Uuid() const override { return ""; }
  std::string Serial() const override { return ""; }
  std::string Vbios() const override { return ""; }
  CardReading Read() const override { return readings_.at(next_++); }
  CardFaults TakeFaults() override { return {}; }

 private:
  std::vector<CardReading> readings_;
  mutable size_t next_ = 0;
};

// Of a task with a reading before it, one during it and one after it.
v1::Outcome Watch(const std::vector<CardReading>& readings) {
  CardMonitor monitor(std::make_shared<ScriptedCard>(readings), /*is_slice=*/false,
                      /*own_processes=*/1);
  monitor.Sample();
  v1::Outcome outcome;
  outcome.mutable_timing();
  monitor.Finish(outcome);
  return outcome;
}

TEST(CardMonitorTest, KeepsTheWorstReadingsAndMarksTheTiming) {
  const v1::Outcome outcome =
      Watch({{.sm_clock_mhz = 345, .corrected_errors = 10},
             {.sm_clock_mhz = 1200,
              .celsius = 88,
              .corrected_errors = 11,
              .throttle_reasons = {"power cap"},
              .processes = 2},
             {.sm_clock_mhz = 1980, .celsius = 60, .corrected_errors = 13, .processes = 1}});
  const v1::Conditions& conditions = outcome.conditions();
  EXPECT_EQ(
      std::tuple(conditions.sm_clock_mhz(), conditions.celsius(), conditions.corrected_errors()),
      std::tuple(1200, 88, 3));
  EXPECT_THAT(outcome.timing().marks(), ElementsAre("shared", "throttled"));
}

TEST(CardMonitorTest, AJobOutsideTheContainerMarksTheTiming) {
  const CardReading alone{.processes = 1, .unlisted_bytes = 9 << 20};
  EXPECT_FALSE(Watch({alone, alone, alone}).conditions().shared());
  EXPECT_THAT(Watch({alone, {.processes = 1, .unlisted_bytes = 900 << 20}, alone}).timing().marks(),
              ElementsAre("shared"));
}

TEST(CardMonitorTest, WhatIsUnknownOrWasResetIsNotZero) {
  const v1::Outcome outcome = Watch({{.corrected_errors = 10}, {.corrected_errors = 0}, {}});
  EXPECT_FALSE(outcome.conditions().has_corrected_errors());
  EXPECT_FALSE(outcome.conditions().has_celsius());
  EXPECT_TRUE(outcome.timing().marks().empty());
}

// It gives what stand_in_nvml.cc reads from a file.
class StandInCardTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(dlopen(REPROFARM_STAND_IN_NVML, RTLD_NOW), nullptr); }

  v1::Conditions Watch(const std::string& before, const std::string& during,
                       v1::ProblemKind problem = v1::PROBLEM_KIND_UNSPECIFIED) {
    Show(before);
    CardMonitor monitor(NvidiaCard::Open("GPU-1", "GPU-1"), /*is_slice=*/false, 1);
    Show(during);
    v1::Outcome outcome;
    outcome.mutable_problem()->set_kind(problem);
    monitor.Finish(outcome);
    return outcome.conditions();
  }

 private:
  void Show(const std::string& lines) {
    const Path file = folder_.path() / "nvml";
    std::ofstream(file) << "device GPU-1 0\n" << lines;
    setenv("STAND_IN_NVML", file.c_str(), /*replace=*/1);
    NvidiaDriverVersion();  // The stand-in reads its file whenever it is started.
  }

  TemporaryFolder folder_;
};

TEST_F(StandInCardTest, OnlyTheXidsOfTheTaskCountAndAProgramsAreKeptApart) {
  const v1::Conditions conditions = Watch("xid 0 79", "xid 0 31\nxid 0 48\nxid 0 48\nxid 0 13");
  EXPECT_THAT(conditions.xids(), ElementsAre(48));
  EXPECT_THAT(conditions.program_xids(), ElementsAre(13, 31));
  EXPECT_TRUE(ReportsAFault(conditions));
  EXPECT_FALSE(ReportsAFault(Watch("xid 0 79", "xid 0 43")));
}

TEST_F(StandInCardTest, ARowRemapCountsWhileItIsPendingOrHasFailed) {
  EXPECT_TRUE(Watch("", "pending 0 0").remap_pending());
  EXPECT_TRUE(Watch("failed 0 0", "failed 0 0").remap_failed());
  EXPECT_FALSE(ReportsAFault(Watch("pending 0 0", "")));
}

TEST_F(StandInCardTest, TheXidThatEndedATaskIsReported) {
  EXPECT_THAT(Watch("", "xid 0 94", v1::PROBLEM_KIND_FAILED).xids(), ElementsAre(94));
}

// Its second reading of faults blocks until it is let go.
class StuckCard final : public NvidiaCard {
 public:
  std::string Uuid() const override { return ""; }
  std::string Serial() const override { return ""; }
  std::string Vbios() const override { return ""; }
  CardReading Read() const override { return {}; }
  CardFaults TakeFaults() override {
    is_stuck.wait(true);
    is_stuck = true;
    return {.xids = {79}};
  }

  std::atomic<bool> is_stuck = false;
};

TEST(CardMonitorTest, ADriverThatHangsAfterAFailureDoesNotHoldTheResultBack) {
  const auto card = std::make_shared<StuckCard>();
  v1::Outcome outcome;
  outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_FAILED);
  CardMonitor(card, /*is_slice=*/false, 1).Finish(outcome);
  EXPECT_TRUE(outcome.conditions().xids().empty());
  card->is_stuck = false;
  card->is_stuck.notify_all();
}

TEST(MemorySweepTest, OnACardThatOtherWorkHoldsItTakesASmallPartAndSaysSo) {
  constexpr int64_t kFree = int64_t{200} << 20;
  ReferenceBackend backend;
  backend.LimitMemory(kFree);
  v1::MemoryCase memory;
  memory.set_percent(50);
  for (const bool is_held : {false, true}) {
    const auto workload = MakeMemoryWorkload(backend, memory, [&] { return is_held; });
    v1::Outcome outcome;
    Tally tally(outcome, [] {});
    Drill drill;
    backend.TakePeakBytes();
    workload->Execute(drill, tally);
    workload->AddReach(outcome);
    EXPECT_EQ(outcome.sweep().was_held(), is_held);
    EXPECT_EQ(outcome.sweep().swept_bytes() >> 20, is_held ? 10 : 99);
    EXPECT_EQ(backend.TakePeakBytes() >> 20, is_held ? 10 : 99);
    EXPECT_EQ(backend.FreeBytes(), kFree) << "it holds memory between executions";
  }
}

}  // namespace
}  // namespace reprofarm
