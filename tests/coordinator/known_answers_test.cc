#include "coordinator/known_answers.h"

#include "agent/executor.h"
#include "base/embedded.h"
#include "base/format.h"
#include "cli/suite_file.h"
#include "kernels/devices.h"
#include "proto/case.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

// For a new case, the failure shows the line to add.
TEST(KnownAnswersTest, AreWhatTheScalarReferenceComputesForTheBuiltInSuite) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu:scalar");
  Executor executor(*backend, {}, Drill());
  const v1::Suite suite = LoadSuite({}, {}).suite;
  for (const v1::SuiteCase& suite_case : suite.cases()) {
    v1::Task task;
    *task.mutable_spec() = suite_case.spec();
    task.set_repeats(1);
    const v1::Outcome outcome = executor.Run(task);
    ASSERT_EQ(outcome.digests_size(), 1) << outcome.problem().reason();
    const Digest& digest = outcome.digests(0).digest();
    EXPECT_TRUE(KnownAnswer(CaseId(task.spec())) == digest)
        << Cat(Hex(CaseId(task.spec())), ' ', Hex(digest), ' ', CaseName(task.spec()));
  }
  const std::string_view table = EmbeddedFile("coordinator/known_answers.txt");
  EXPECT_EQ(std::ranges::count(table, '\n'), suite.cases_size() + 1) << "an answer goes unchecked";
}

TEST(KnownAnswersTest, AnotherCaseHasNone) {
  EXPECT_EQ(KnownAnswer(Sha256::Of("another case")), "");
}

}  // namespace
}  // namespace reprofarm
