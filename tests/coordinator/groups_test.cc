// Verdicts and coverage under the vendors' arithmetics.
#include <algorithm>
#include <random>

#include "coordinator/verdict/judge.h"
#include "report/gaps.h"
#include "report/report_text.h"
#include "tests/coordinator/fixtures.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Machine {
  std::string architecture = "sm_90";
  std::string model = "H100";
  std::string library = "cuBLAS 13.0.2";
  int threads = 0;
  std::map<std::string, std::string> settings = {{"sm_count", "132"}, {"driver", "580"}};

  Machine With(const std::string& key, const std::string& value) const {
    Machine changed = *this;
    changed.settings[key] = value;
    return changed;
  }
};

Machine A100() { return {.architecture = "sm_80", .model = "A100"}; }

Machine Cpu(const std::string& back_end, int threads) {
  return {.architecture = "x86_64-" + back_end,
          .model = "Xeon",
          .library = "OpenBLAS",
          .threads = threads,
          .settings = {}};
}

// The evidence of a run with one case in a vendor's arithmetic.
class Fleet {
 public:
  explicit Fleet(int variations = 1, const std::string& arithmetic = "vendor-fp32")
      : evidence_{.suite = ModelSuiteOf(arithmetic, 1, variations), .known_answers = {""}} {}

  // Adds a result to the device, which is put on the roster if it is new.
  Fleet& Add(const std::string& name, const Machine& machine, int variation, v1::Outcome outcome) {
    std::vector<RosterDevice>& witnesses = evidence_.witnesses;
    if (witnesses.empty() || witnesses.back().name != name) {
      witnesses.push_back(
          {.name = name, .architecture = machine.architecture, .cases = {{.assigned = true}}});
    }
    outcome.set_library(machine.library);
    outcome.set_threads(machine.threads);
    witnesses.back().cases[0].attempts.push_back(
        {.variation = variation, .environment = EnvironmentOf(machine), .outcome = outcome});
    return *this;
  }
  // Letter i is the digest of variation i.
  Fleet& Say(const std::string& name, std::string_view letters, const Machine& machine = {}) {
    for (int i = 0; i < std::ssize(letters); ++i) {
      Add(name, machine, i, Answers(letters.substr(i, 1)));
    }
    return *this;
  }
  Fleet& Everywhere() {
    evidence_.suite.mutable_cases(0)->set_agree(v1::AGREEMENT_EVERYWHERE);
    return *this;
  }

  Evidence& evidence() { return evidence_; }
  v1::Requirements& require() { return *evidence_.suite.mutable_require(); }
  v1::Report Report() const { return Judge(evidence_).report; }
  std::string Ruling() const { return RulingOf(Report()); }

 private:
  int64_t EnvironmentOf(const Machine& machine) {
    const auto key = std::tuple(machine.architecture, machine.model, machine.settings);
    const int64_t id = ids_.try_emplace(key, std::ssize(ids_)).first->second;
    v1::Environment& environment = evidence_.environments[id];
    environment.set_model(machine.model);
    environment.mutable_settings()->insert(machine.settings.begin(), machine.settings.end());
    return id;
  }

  Evidence evidence_;
  std::map<std::tuple<std::string, std::string, std::map<std::string, std::string>>, int64_t> ids_;
};

TEST(GroupsTest, GroupsThatDifferFromEachOtherPassAndAreShown) {
  Fleet fleet(2);
  fleet.Say("h1", "AB").Say("h2", "AB").Say("a1", "CD", A100()).Say("a2", "CD", A100());
  const v1::Report report = fleet.Report();
  EXPECT_EQ(RulingOf(report), "pass");
  EXPECT_TRUE(report.cases(0).groups_differ());
  EXPECT_THAT(GroupLines(report.cases(0)),
              ElementsAre(HasSubstr("a1, a2 with A100, cuBLAS 13.0.2, sm_count=132: 4343"),
                          HasSubstr("h1, h2 with H100")));
  EXPECT_FALSE(Fleet(2).Say("h1", "AA").Say("h2", "AA").Report().cases(0).groups_differ());
}

TEST(GroupsTest, WhateverSteersTheLibraryMakesAnotherGroup) {
  const Machine plain;
  for (const Machine& other :
       {Machine{.model = "H200"}, Machine{.library = "cuBLAS 12.8.4"},
        plain.With("sm_count", "114"), plain.With("NVIDIA_TF32_OVERRIDE", "1"),
        plain.With("CUBLAS_WORKSPACE_CONFIG", ":16:8"), plain.With("CUDA_FORCE_PTX_JIT", "1"),
        plain.With("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50"),
        plain.With("CUBLAS_EMULATE_SINGLE_PRECISION", "1"),
        plain.With("CUBLAS_EMULATION_STRATEGY", "eager")}) {
    EXPECT_EQ(Fleet().Say("a", "A").Say("b", "B", other).Ruling(), "incomplete");
    EXPECT_EQ(Fleet().Say("a", "A").Say("b", "A", other).Ruling(), "incomplete");
  }
}

TEST(GroupsTest, AProgramsFindingNamesOnlySettingsThatBothSidesCouldHave) {
  const auto settings = [](Machine other, const std::string& noted) {
    other.library = noted;
    Fleet fleet;
    v1::Case& spec = *fleet.evidence().suite.mutable_cases(0)->mutable_spec();
    spec.Clear();
    spec.mutable_command()->set_name("probe");
    fleet.Everywhere().Say("a", "A", {.library = "tf32=True, torch=2.9"}).Say("b", "B", other);
    return fleet.Report().findings().at(0).settings();
  };
  EXPECT_THAT(settings(A100(), "torch=2.9"), ElementsAre("tf32"));
  EXPECT_THAT(settings(Cpu("avx2", 1), "threads=1, torch=2.9"), IsEmpty());
  EXPECT_THAT(settings(Cpu("avx2", 1), "threads=1, torch=2.8"), ElementsAre("torch"));
}

TEST(GroupsTest, ADriverIsNoExcuseForOtherBits) {
  const Machine upgraded = Machine().With("driver", "590");
  EXPECT_EQ(Fleet().Say("a", "A").Say("b", "A", upgraded).Ruling(), "pass");
  EXPECT_EQ(Fleet().Say("a", "A").Say("b", "B", upgraded).Ruling(),
            "fail environment_divergence()");
}

TEST(GroupsTest, BackEndsOfOneProcessorShareAGroupAtEqualThreads) {
  const auto ruling = [](std::string_view letter, int threads) {
    return Fleet().Say("a", "A", Cpu("scalar", 1)).Say("b", letter, Cpu("avx2", threads)).Ruling();
  };
  EXPECT_EQ(ruling("A", 1), "pass");
  EXPECT_EQ(ruling("B", 1), "fail architecture_divergence()");
  EXPECT_EQ(ruling("B", 8), "incomplete");
}

TEST(GroupsTest, AFaultInSeveralVariationsIsOneFindingAmongItsGroupAlone) {
  Fleet fleet(2);
  fleet.Say("h1", "AB").Say("h2", "XY").Say("h3", "AB").Say("a1", "XY", A100());
  ASSERT_EQ(fleet.Ruling(), "fail device_fault(h2)");
  const v1::Finding finding = fleet.Report().findings(0);
  EXPECT_THAT(finding.sides(1).devices(), ElementsAre("h2"));
  EXPECT_THAT(finding.summary(), HasSubstr("sm_count=132, batch 1)."));
}

TEST(GroupsTest, ALoneDeviceMustStillAgreeWithItsOwnRepeats) {
  EXPECT_EQ(Fleet().Add("a", {}, 0, Answers("AB")).Ruling(), "fail unstable(a)");
  EXPECT_EQ(Fleet().Say("a", "A").Say("a", "B").Ruling(), "fail unstable(a)");
  EXPECT_EQ(Fleet().Say("a", "A").Say("a", "B", {.library = "upgraded"}).Ruling(), "incomplete");
}

TEST(GroupsTest, InputsCrashesAndNansAreStillFindings) {
  EXPECT_EQ(Fleet().Say("h", "A").Add("a", A100(), 0, Answers("B", 'j')).Ruling(),
            "fail input_mismatch()");
  EXPECT_EQ(Fleet().Say("h1", "A").Add("h2", {}, 0, Trouble(v1::PROBLEM_KIND_NON_FINITE)).Ruling(),
            "fail device_fault()");
  Fleet fleet;
  fleet.Say("h", "A");
  for (int i = 0; i < kMaxFailures; ++i)
    fleet.Add("a", A100(), 0, Trouble(v1::PROBLEM_KIND_FAILED));
  EXPECT_EQ(fleet.Ruling(), "fail device_error(a)");
}

TEST(GroupsTest, AnOddCardIsUncheckedAndDrawsOnAllowMissing) {
  Fleet fleet;
  fleet.Say("h1", "A").Say("h2", "A").Say("h3", "A").Say("odd", "B", A100());
  EXPECT_EQ(fleet.Ruling(), "incomplete");
  EXPECT_THAT(fleet.Report().coverage().shortfalls(), ElementsAre(HasSubstr("checked: odd")));

  fleet.require().set_allow_missing(0.25);
  const v1::Report report = fleet.Report();
  EXPECT_EQ(RulingOf(report), "pass");
  EXPECT_THAT(GapText(GroupByReason(report.coverage().unwitnessed()).at(0)),
              HasSubstr("odd: no second witness with A100"));
  EXPECT_THAT(CoverageText(report),
              HasSubstr("3 checked executions on 3 devices. Results on 1 device had no second"));

  fleet.Add("h4", {}, 0, Trouble(v1::PROBLEM_KIND_SKIPPED));
  EXPECT_EQ(fleet.Ruling(), "incomplete");
}

TEST(GroupsTest, NoAllowanceMakesAnUnwitnessedCasePass) {
  Fleet fleet(2);
  fleet.require().set_allow_missing(1);
  fleet.Say("h1", "AB").Say("a1", "AB", A100()).Say("h2", "A");
  EXPECT_EQ(fleet.Ruling(), "incomplete");
  fleet.Add("h2", {.library = "upgraded"}, 1, Answers("B"));
  EXPECT_EQ(fleet.Ruling(), "incomplete");
  EXPECT_EQ(fleet.Say("h3", "AB").Ruling(), "pass");
}

TEST(GroupsTest, AnUnwitnessedDeviceMeetsNoRequirementButEndsTheWaitForIt) {
  Fleet fleet;
  fleet.require().set_allow_missing(1);
  fleet.require().set_devices(3);
  fleet.require().add_architectures("sm_80");
  const Judgement judgement =
      Judge(fleet.Say("h1", "A").Say("h2", "A").Say("a1", "B", A100()).evidence());
  EXPECT_THAT(judgement.report.coverage().shortfalls(),
              ElementsAre(HasSubstr("3 devices, and 2 had a second witness"),
                          HasSubstr("sm_80, and no such device had a second witness")));
  EXPECT_TRUE(judgement.meets_requirements);
  EXPECT_FALSE(judgement.has_two_witnesses);
  EXPECT_EQ(fleet.Say("a2", "B", A100()).Ruling(), "pass");
}

TEST(GroupsTest, TensorCoresAreNeitherExpectedNorRequiredOfACpu) {
  Fleet fleet(1, "vendor-bf16");
  fleet.require().add_architectures("x86_64-avx2");
  fleet.evidence().witnesses.push_back(
      {.name = "cpu", .architecture = "x86_64-avx2", .cases = {{}}});
  EXPECT_EQ(fleet.Ruling(), "incomplete");
  const v1::Report report = fleet.Say("h1", "A").Say("h2", "A").Report();
  EXPECT_EQ(RulingOf(report), "pass");
  EXPECT_THAT(report.coverage().missing(), IsEmpty());
  EXPECT_EQ(report.coverage().not_expected(0).reason(), "vendor-bf16 needs a GPU");
}

TEST(GroupsTest, EverywhereJudgesAVendorLikeOrdered) {
  EXPECT_EQ(Fleet().Everywhere().Say("h", "A").Say("a", "A", A100()).Ruling(), "pass");
  EXPECT_EQ(Fleet().Everywhere().Say("h", "A").Say("a", "B", A100()).Ruling(),
            "fail architecture_divergence()");
  EXPECT_EQ(Fleet(2).Everywhere().Say("h", "AB").Ruling(), "fail variation_divergence(h)");
  Fleet fleet;
  fleet.Everywhere().Say("h1", "A").Say("h2", "A").Say("h3", "B", {.library = "older"});
  EXPECT_EQ(fleet.Ruling(), "fail environment_divergence()");
}

// Each machine has digests of its own, and now and then a device strays from them.
v1::Verdict PopulateAtRandom(Fleet& fleet, std::mt19937& random) {
  const std::vector<Machine> machines = {
      {}, A100(), {.library = "older"}, Cpu("avx2", 2), Cpu("avx2", 4)};
  std::map<size_t, std::vector<std::string>> said;
  for (auto device = 1 + (random() % 12); device > 0; --device) {
    const size_t kind = random() % machines.size();
    std::string letters = Cat(static_cast<char>('A' + kind), static_cast<char>('a' + kind));
    if (random() % 12 == 0) letters[random() % 2] = static_cast<char>('A' + (random() % 6));
    fleet.Say(Cat('d', device), letters, machines[kind]);
    said[kind].push_back(letters);
  }
  v1::Verdict verdict = v1::VERDICT_PASS;
  for (const auto& [kind, all] : said) {
    if (std::ranges::count(all, all.front()) < std::ssize(all)) return v1::VERDICT_FAIL;
    if (all.size() == 1) verdict = v1::VERDICT_INCOMPLETE;
  }
  return verdict;
}

TEST(GroupsTest, FailsExactlyWhenOneGroupIsSplitAndPassesOnlyWhenEachIsWitnessed) {
  std::map<v1::Verdict, int> seen;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    Fleet fleet(2);
    const v1::Verdict expected = PopulateAtRandom(fleet, random);
    const v1::Report report = fleet.Report();
    ASSERT_EQ(report.verdict(), expected) << "seed " << seed;
    ++seen[expected];
    for (RosterDevice& witness : fleet.evidence().witnesses) {
      std::ranges::shuffle(witness.cases[0].attempts, random);
    }
    std::ranges::shuffle(fleet.evidence().witnesses, random);
    ASSERT_EQ(fleet.Report().SerializeAsString(), report.SerializeAsString()) << "seed " << seed;
  }
  EXPECT_EQ(seen.size(), 3);
}

}  // namespace
}  // namespace reprofarm
