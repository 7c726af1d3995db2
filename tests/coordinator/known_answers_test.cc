#include "coordinator/scheduling/known_answers.h"

#include "agent/worker/executor.h"
#include "base/embedded.h"
#include "base/format/hex.h"
#include "cli/suite/suite_file.h"
#include "coordinator/scheduling/expectations.h"
#include "kernels/devices.h"
#include "proto/cases/case.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

Digest ComputeAnswer(const v1::Case& spec, std::string_view device, std::string_view emulated) {
  const std::unique_ptr<Backend> backend = OpenBackend(device);
  backend->Emulate(emulated);
  v1::Task task;
  *task.mutable_spec() = spec;
  task.set_repeats(1);
  const v1::Outcome outcome = Executor(*backend, {.drill = Drill()}).Run(task);
  EXPECT_EQ(outcome.problem().reason(), "") << CaseName(spec);
  return outcome.digests().empty() ? "none" : outcome.digests(0).digest();
}

// The answers of a case, for each rule of tensor cores that it may meet.
std::vector<v1::Expectation> ComputeAnswers(const v1::SuiteCase& suite_case,
                                            std::string_view device) {
  const v1::Case& spec = suite_case.spec();
  if (spec.screen().unit() == "special") return {};
  if (TestsAUnit(spec)) return ComputeUnitAnswers(spec);
  std::vector<v1::Expectation> answers(suite_case.expected().begin(), suite_case.expected().end());
  if (answers.empty()) answers.emplace_back();
  for (v1::Expectation& it : answers)
    it.set_digest(
        ComputeAnswer(spec, device, it.architectures().empty() ? "sm_90" : it.architectures(0)));
  return answers;
}

// Checks the answers of the suite's cases, and returns their number. For a new case, the failure
// shows the line to add.
int CheckAnswers(const Path& suite_name, std::string_view device) {
  v1::Suite suite = LoadSuite(suite_name, {}).suite;
  PrepareSuite(suite);
  int checked = 0;
  for (const v1::SuiteCase& suite_case : suite.cases()) {
    if (suite_case.fresh_seed()) continue;
    for (const v1::Expectation& it : ComputeAnswers(suite_case, device)) {
      ++checked;
      const Digest key = AnswerKey(CaseId(suite_case.spec()), it);
      EXPECT_TRUE(KnownAnswer(key) == it.digest())
          << Cat(Hex(key), ' ', Hex(it.digest()), ' ', CaseName(suite_case.spec()),
                 it.architectures().empty() ? "" : " on ", Join(it.architectures(), ", "));
    }
  }
  return checked;
}

// The larger suites run on the fast back end, since the scalar reference would take minutes.
TEST(KnownAnswersTest, AreWhatTheCpuComputesForTheBuiltInSuites) {
  const int answers = CheckAnswers("quick", "cpu:scalar") + CheckAnswers("soak", "cpu") +
                      CheckAnswers("nightly", "cpu");
  const std::string_view table = EmbeddedFile("coordinator/scheduling/known_answers.txt");
  EXPECT_EQ(std::ranges::count(table, '\n'), answers + 1) << "an answer goes unchecked";
}

TEST(KnownAnswersTest, AnotherCaseHasNone) {
  EXPECT_EQ(KnownAnswer(Sha256::Of("another case")), "");
}

}  // namespace
}  // namespace reprofarm
