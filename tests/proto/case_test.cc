#include "proto/cases/case.h"

#include <set>

#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::HasSubstr;

v1::Case ModelCase(const std::vector<std::vector<int32_t>>& prompts) {
  v1::Case spec = NewCase(kDefaultArithmetic);
  v1::ModelCase& model = *spec.mutable_model();
  model.set_model("org/name");
  model.set_content_hash(Sha256::Of("weights"));
  model.set_parameters(100);
  model.set_new_tokens(3);
  for (const std::vector<int32_t>& prompt : prompts) {
    model.add_prompts()->mutable_tokens()->Add(prompt.begin(), prompt.end());
  }
  return spec;
}

TEST(CaseTest, IdChangesWithAllThatDecidesTheDigest) {
  std::vector<v1::Case> cases(6, ModelCase({{1, 23}}));
  cases[1].set_arithmetic_version(2);
  cases[2].set_generator_version(2);
  cases[3].set_fingerprint_version(2);
  cases[4].mutable_model()->set_new_tokens(4);
  cases[5].mutable_model()->set_content_hash(Sha256::Of("other weights"));
  cases.insert(cases.end(), {ModelCase({{12, 3}}), ModelCase({{1}, {23}}), ModelCase({{23}, {1}})});
  std::set<Digest> ids;
  for (const v1::Case& spec : cases) ids.insert(CaseId(spec));
  EXPECT_EQ(ids.size(), cases.size());
}

TEST(CaseTest, IdDoesNotDependOnWhereTheModelLies) {
  v1::Case moved = ModelCase({{1}});
  moved.mutable_model()->set_model("/models/copy");
  EXPECT_EQ(CaseId(moved), CaseId(ModelCase({{1}})));
}

TEST(CaseTest, AVersionFromALaterReleaseIsRefused) {
  v1::Case spec = ModelCase({{1}});
  CheckCase(spec);
  spec.set_arithmetic_version(2);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { CheckCase(spec); }),
              HasSubstr("does not know"));
}

TEST(CaseTest, AModelWithAnAdapterHasAVersionThatAReleaseWithoutAdaptersRefuses) {
  v1::Case spec = ModelCase({{1}});
  v1::ModelCase model = spec.model();
  model.set_has_adapter(true);
  SetModel(model, spec);
  EXPECT_EQ(spec.generator_version(), 2);
  CheckCase(spec);
  spec.set_generator_version(1);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { CheckCase(spec); }),
              HasSubstr("needs generator_version 2"));
}

TEST(CaseTest, CostCountsEveryRowThatGoesThroughTheModel) {
  v1::Variation variation;
  EXPECT_EQ(Cost(ModelCase({{1, 2}}), variation, 5), (2 + 1 + 1) * 100 * 5);
  variation.set_no_cache(true);
  EXPECT_EQ(Cost(ModelCase({{1, 2}}), variation, 5), (2 + 3 + 4) * 100 * 5);
}

}  // namespace
}  // namespace reprofarm
