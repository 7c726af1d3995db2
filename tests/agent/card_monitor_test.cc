#include "agent/worker/card_monitor.h"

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

 private:
  std::vector<CardReading> readings_;
  mutable size_t next_ = 0;
};

// Of a task with a reading before it, one during it and one after it.
v1::Outcome Watch(const std::vector<CardReading>& readings) {
  const ScriptedCard card(readings);
  CardMonitor monitor(&card, /*is_slice=*/false, /*own_processes=*/1);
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

}  // namespace
}  // namespace reprofarm
