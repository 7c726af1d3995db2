// What retiring a device does to the findings about its card.
#include "tests/coordinator/nights_fixture.h"

namespace reprofarm {
namespace {

class RetirementTest : public NightsTest {
 protected:
  RetirementTest() { suite().mutable_cases(0)->set_repeats(4); }

  static v1::Hello SliceNamed(const std::string& name) {
    v1::Hello hello = HelloOf(name);
    hello.mutable_card()->set_uuid("one card");
    return hello;
  }
};

TEST_F(RetirementTest, AProofStaysWhileAnySliceOfItsCardIsThere) {
  agent(2).hello = SliceNamed("c");
  Night("AA~");
  Join(SliceNamed("sibling"));
  Change("c", v1::DEVICE_STATE_RETIRED);
  EXPECT_EQ(OpenFindings().size(), 1);
  Change("sibling", v1::DEVICE_STATE_RETIRED);
  EXPECT_EQ(OpenFindings().size(), 0);

  Join("another card");
  EXPECT_EQ(OpenFindings().size(), 0);
  Join(SliceNamed("cut anew"));
  ASSERT_EQ(OpenFindings().size(), 1);
  EXPECT_TRUE(OpenFindings()[0].fails());
  EXPECT_FALSE(OpenFindings()[0].suspects(0).has_cleared());
}

TEST_F(RetirementTest, AnOperatorMayCloseTheFindingAfterwardsForGood) {
  Night("AA~");
  Change("c", v1::DEVICE_STATE_RETIRED);
  v1::FindingRequest request;
  request.set_finding("1-1");
  *request.mutable_note() = AnyNote();
  Do([&](Farm& farm) { CloseFinding(farm.store(), request, farm.now()); });
  Change("c", v1::DEVICE_STATE_IN_SERVICE);
  EXPECT_EQ(OpenFindings().size(), 0);
}

TEST_F(RetirementTest, ARunThatEndsAfterTheRetirementLeavesNothingOpen) {
  const int64_t run = Submit(suite());
  WorkOff(agent(2), Answers("AAAB"));
  Change("c", v1::DEVICE_STATE_RETIRED);
  for (const int index : {0, 1}) WorkOff(agent(index), Answers("AAAA"));
  Pass(std::chrono::hours(2));
  EXPECT_EQ(Report(run).verdict(), v1::VERDICT_FAIL);
  EXPECT_EQ(OpenFindings().size(), 0);
}

}  // namespace
}  // namespace reprofarm
