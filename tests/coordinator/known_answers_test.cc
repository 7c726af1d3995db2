#include "coordinator/scheduling/known_answers.h"

#include "agent/worker/executor.h"
#include "base/embedded.h"
#include "base/format/hex.h"
#include "cli/suite/suite_file.h"
#include "kernels/devices.h"
#include "proto/cases/case.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

// Checks the suite's cases, or those of the arithmetic `only`, and returns their number. For a new
// case, the failure shows the line to add.
int CheckAnswers(const Path& suite_name, std::string_view device, std::string_view only = "") {
  const std::unique_ptr<Backend> backend = OpenBackend(device);
  Executor executor(*backend, {.drill = Drill()});
  const v1::Suite suite = LoadSuite(suite_name, {}).suite;
  int checked = 0;
  for (const v1::SuiteCase& suite_case : suite.cases()) {
    if (!only.empty() && suite_case.spec().arithmetic() != only) continue;
    ++checked;
    v1::Task task;
    *task.mutable_spec() = suite_case.spec();
    task.set_repeats(1);
    const v1::Outcome outcome = executor.Run(task);
    const Digest digest = outcome.digests().empty() ? "none" : outcome.digests(0).digest();
    EXPECT_TRUE(KnownAnswer(CaseId(task.spec())) == digest)
        << Cat(Hex(CaseId(task.spec())), ' ', Hex(digest), ' ', CaseName(task.spec()),
               outcome.problem().reason());
  }
  return checked;
}

// The larger suites run on the fast back end, since the scalar reference would take minutes.
TEST(KnownAnswersTest, AreWhatTheCpuComputesForTheBuiltInSuites) {
  const int cases = CheckAnswers("quick", "cpu:scalar") + CheckAnswers("soak", "cpu") +
                    CheckAnswers("nightly", "cpu", "block");
  const std::string_view table = EmbeddedFile("coordinator/scheduling/known_answers.txt");
  EXPECT_EQ(std::ranges::count(table, '\n'), cases + 1) << "an answer goes unchecked";
}

TEST(KnownAnswersTest, AnotherCaseHasNone) {
  EXPECT_EQ(KnownAnswer(Sha256::Of("another case")), "");
}

}  // namespace
}  // namespace reprofarm
