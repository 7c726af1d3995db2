#include "agent/model/generation.h"
#include "kernels/devices.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

class DecoderTest : public testing::Test {
 protected:
  Generation Run(const TraceHook& trace) {
    return Generate(*backend_, weights_, {.prompts = {{5, 6, 7}}, .new_tokens = 1, .trace = trace});
  }

  // Changes the first element of the last row.
  void Overwrite(const Matrix& matrix, float value) {
    backend_->Upload(std::as_bytes(std::span(&value, 1)), matrix.Row(matrix.rows - 1));
  }

  Digest WeightsDigest() { return DigestWeights(*backend_, weights_); }
  const ModelWeights& weights() const { return weights_; }

 private:
  std::unique_ptr<Backend> backend_ = OpenBackend("cpu");
  ModelWeights weights_ = LoadWeights(*backend_, *OpenSeededModel("seeded:tiny", 0), NoProgress);
};

TEST_F(DecoderTest, AFaultInAnyTracedOperationReachesTheDigest) {
  std::vector<std::pair<int64_t, std::string_view>> operations;
  const Digest clean = Run([&](const TracePoint& point) {
                         operations.emplace_back(point.layer, point.operation);
                       }).CombinedDigest();
  ASSERT_EQ(operations.size(), 1 + (2 * 11) + 2);
  EXPECT_EQ(Run(nullptr).CombinedDigest(), clean);
  for (const auto& target : operations) {
    const Generation faulty = Run([&](const TracePoint& point) {
      if (std::pair(point.layer, point.operation) == target) Overwrite(point.output, 0.123F);
    });
    EXPECT_NE(faulty.CombinedDigest(), clean) << target.second << " of layer " << target.first;
  }
}

TEST_F(DecoderTest, LogitsThatAreNotFiniteAreAnError) {
  const auto poison = [&](const TracePoint& point) {
    if (point.operation == kLogitsOperation) Overwrite(point.output, NegativeInfinity());
  };
  EXPECT_THAT(MessageOf(ErrorKind::kNonFinite, [&] { Run(poison); }),
              testing::HasSubstr("prompt 1 at step 1"));
}

TEST_F(DecoderTest, AFlippedBitInAWeightChangesTheInputDigest) {
  const Digest clean = WeightsDigest();
  const Tensor& down = weights().layers.back().down.weights.view();
  down.StoreBits(143, 327, down.LoadBits(143, 327) ^ 1);
  EXPECT_NE(WeightsDigest(), clean);
}

TEST(SeededModelTest, ShapesHaveThePublishedNumberOfParameters) {
  const auto parameters = [](const char* model) {
    return CountParameters(OpenSeededModel(model, 0)->config());
  };
  EXPECT_EQ(parameters("seeded:smollm2-135m"), 134'515'008);
  EXPECT_EQ(parameters("seeded:llama-3.2-1b"), 1'235'814'400);
  EXPECT_EQ(parameters("seeded:llama-3.2-3b"), 3'212'749'824);
  EXPECT_EQ(parameters("seeded:Llama-3.1-8B"), 8'030'261'248);
}

}  // namespace
}  // namespace reprofarm
