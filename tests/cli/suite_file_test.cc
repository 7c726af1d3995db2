#include "cli/suite/suite_file.h"

#include "proto/cases/case.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

v1::Suite Load(std::string_view text) {
  const TemporaryFolder folder;
  PutFile(folder.path() / "nightly.toml", text);
  return LoadSuite(folder.path() / "nightly.toml", {}).suite;
}

TEST(SuiteFileTest, ListsMultiplyOutIntoCases) {
  const v1::Suite suite =
      Load("[[gemm]]\nm = [1, 2]\nn = 3\nk = [4, 5]\nweights = 'f16'\nseed = 7");
  std::vector<std::string> names;
  for (const v1::SuiteCase& suite_case : suite.cases())
    names.push_back(CaseName(suite_case.spec()));
  EXPECT_THAT(names, ElementsAre("gemm 1x3x4 f16 seed 7", "gemm 1x3x5 f16 seed 7",
                                 "gemm 2x3x4 f16 seed 7", "gemm 2x3x5 f16 seed 7"));
  EXPECT_EQ(suite.name(), "nightly");
}

TEST(SuiteFileTest, ACaseThatComesTwiceGetsTheVariationsOfBoth) {
  const std::string model = "[[model]]\nmodel = 'seeded:tiny'\nnew_tokens = 2\n";
  const v1::Suite suite = Load(Cat(model, "prompts = ['ab']\nbatch = [1, 2]\nrepeats = 3\n", model,
                                   "tokens = [97, 98]\nbatch = 2\ncache = [true, false]"));
  ASSERT_EQ(suite.cases_size(), 1);
  std::vector<std::string> names;
  for (const v1::Variation& variation : suite.cases(0).variations())
    names.push_back(VariationName(variation));
  EXPECT_THAT(names, ElementsAre("batch 1", "batch 2", "batch 2, no cache"));
  EXPECT_EQ(suite.cases(0).repeats(), 3);
}

TEST(SuiteFileTest, AnArithmeticThatIsListedAgainCountsOnce) {
  const std::string names = Join(std::vector<std::string>(20'000, "'ordered'"), ",");
  EXPECT_EQ(Load(Cat("[[gemm]]\nm = 1\nn = 1\nk = 1\narithmetic = [", names, ']')).cases_size(), 1);
}

TEST(SuiteFileTest, ReadsWhatTheRunDemands) {
  const v1::Suite suite = Load(
      "select = { pool = 'a' }\nopen_for = '1h'\n[require]\narchitectures = ['sm_90']\ndevices = "
      "3\n"
      "allow_missing = '5%'\n[[gemm]]\nm = 1\nn = 1\nk = 1");
  EXPECT_EQ(suite.select().at("pool"), "a");
  EXPECT_EQ(suite.open_for_ms(), 3'600'000);
  EXPECT_THAT(suite.require().architectures(), ElementsAre("sm_90"));
  EXPECT_EQ(suite.require().devices(), 3);
  EXPECT_EQ(suite.require().allow_missing(), 0.05);
}

TEST(SuiteFileTest, AgreeDecidesHowAVendorsCaseIsJudgedAndIsNoPartOfItsId) {
  const std::string gemm = "[[gemm]]\nm = 1\nn = 1\nk = 1\narithmetic = ['ordered', 'layercast']\n";
  const v1::Suite promised = Load(gemm);
  const v1::Suite everywhere = Load(gemm + "agree = 'everywhere'");
  EXPECT_FALSE(IsJudgedByGroup(promised.cases(0)));
  EXPECT_TRUE(IsJudgedByGroup(promised.cases(1)));
  EXPECT_FALSE(IsJudgedByGroup(everywhere.cases(1)));
  EXPECT_EQ(CaseId(promised.cases(1).spec()), CaseId(everywhere.cases(1).spec()));
  EXPECT_EQ(Load(gemm + "agree = 'promised'").SerializeAsString(), promised.SerializeAsString());
}

TEST(SuiteFileTest, AMistakeIsReportedWithItsLineAndCause) {
  const std::string gemm = "[[gemm]]\nm = 1\nn = 1\nk = 1\n";
  const std::string model = "[[model]]\nmodel = 'seeded:tiny'\nnew_tokens = 1\n";
  const std::string many = Cat('[', Join(std::vector<int>(200, 1), ","), ']');
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", ": the suite has no cases"},
      {"name = 'a\n", ":1:10: is not valid TOML"},
      {"name = ''\n" + gemm, ":1: the suite's name must be"},
      {"open_for = '60'\n" + gemm, ":1: \"60\" is not a duration"},
      {"select = { pool = 1 }\n" + gemm, ":1: \"pool\" must be a string"},
      {"[require]\narchitectures = ['sm90']\n" + gemm, ":2: unknown architecture \"sm90\""},
      {"[require]\nallow_missing = 5\n" + gemm, ":2: \"allow_missing\" must be a share"},
      {"[[gemms]]\n", R"(:1: unknown key "gemms" in the suite; did you mean "gemm"?)"},
      {"\n[[gemm]]\nm = 1\nn = 1", ":2: this [[gemm]] needs the key \"k\""},
      {"[[gemm]]\nm = [1,\n0]\nn = 1\nk = 1", ":3: \"m\" must be an integer from 1 to"},
      {"[[gemm]]\nm = []\nn = 1\nk = 1", ":2: \"m\" is an empty list"},
      {"[[gemm]]\nm = 1\nn = 1.0\nk = 1", ":3: \"n\" must be an integer"},
      {"[[gemm]]\nm = 1\nn = 99999999\nk = 99999999", ":1: n × k is"},
      {Cat("[[gemm]]\nm = ", many, "\nn = ", many, "\nk = 1"),
       ":3: the lists multiply out to more"},
      {Cat("[[gemm]]\nm = ", many, "\nthreads = ", many, "\nn = 1\nk = 1"),
       ":1: the suite has more than the limit"},
      {gemm + "weights = 'fp8'", R"(:5: "weights" must be "bf16")"},
      {gemm + "arithmetic = 'fast'", ":5: unknown arithmetic \"fast\""},
      {model + "tokens = [1]\nagree = 'always'", R"(:5: "agree" must be "promised" or)"},
      {Cat(gemm, "arithmetic = 'layercast'\n", gemm,
           "arithmetic = 'layercast'\nagree = 'everywhere'"),
       R"(:6: gemm 1x1x1 bf16 layercast is in an earlier table with another "agree")"},
      {gemm + "values = 'wid'", R"(:5: unknown value "wid"; did you mean "wide"?)"},
      {gemm + "soak = '31d'", ":5: a soak lasts at most 30d"},
      {gemm + "tensors = 'a'", R"(:4: unknown key "k" in a [[gemm]] with tensors)"},
      {"[[gemm]]\ntensors = 'gone'", ":2: "},
      {"fail_on = ['flaky']\n" + gemm, R"(:1: unknown value "flaky")"},
      {"[[operation]]\nkind = 'silu'\nrows = 1\ncolumns = 1\nheads = 2",
       ":1: only attention has heads"},
      {"[[operation]]\nkind = 'attention'\nrows = 1\ncolumns = 3", ":1: columns must be even"},
      {gemm + "repeats = 0", ":5: \"repeats\" must be an integer from 1"},
      {model + "new_token = 1",
       R"(:4: unknown key "new_token" in [[model]]; did you mean "new_tokens"?)"},
      {model, R"(:1: this [[model]] needs "prompts", "tokens" or "prompts_file")"},
      {model + "prompts = ['a',\n'']", ":5: a prompt has no tokens"},
      {model + "tokens = [[1], [509]]", ":4: token 509 is outside the model's vocabulary"},
      {model + "prompts = 'a'\nmax_prompts = 1", R"(:1: "prompt_field" and "max_prompts" need)"},
      {model + "prompts = 'a'\nignore_eos = 1", ":5: \"ignore_eos\" must be true or false"},
      {"[[model]]\nmodel = 'seeded:tiny'\nnew_tokens = 200000\nprompts = 'a'",
       ":4: a prompt of 1 token and 200000"},
      {"[[model]]\nmodel = 'seeded:tyny'\nnew_tokens = 1",
       R"(:2: unknown seeded shape "tyny"; did you mean "tiny"?)"},
      {"[[model]]\nmodel = './gone'\nnew_tokens = 1", ":2: ./gone: there is no such folder"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Load(mistake.first); }),
                HasSubstr("nightly.toml" + mistake.second));
  }
}

}  // namespace
}  // namespace reprofarm
