// Routing, the products of experts and their sum.
#include <cmath>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/operation_runner.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

void ExpectNear(const std::vector<float>& actual, const std::vector<float>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-7) << i;
}

// `how` needs no matrices. Returns each token's experts and weights.
std::vector<float> Route(Backend& backend, const std::vector<float>& logits, int64_t experts,
                         int64_t chosen, Routing how = {}, const std::vector<float>& scales = {}) {
  OperationRunner runner(backend, "ordered");
  const int64_t tokens = std::ssize(logits) / experts;
  how.logits = {runner.NewArray(logits), tokens, experts};
  how.out = {runner.NewMatrix(tokens, 2 * chosen), experts};
  how.expert_scales = runner.NewArray(scales);
  runner.Run(how);
  return Download(backend, how.out.pairs);
}

class RoutingTest : public BackendTest {};

TEST_P(RoutingTest, TakesTheLargestLogitsAndOfEqualOnesTheFirst) {
  const float two = std::log(2.0F);
  const std::vector<float> logits = {-0.0F, two, 0.0F, two};
  ExpectNear(Route(backend(), logits, 4, 3), {1, 2.0F / 6, 3, 2.0F / 6, 0, 1.0F / 6});
  ExpectNear(Route(backend(), logits, 4, 2, {.renormalizes = true}, {9, 2, 9, 3}), {1, 1, 3, 1.5});
  ExpectNear(Route(backend(), logits, 4, 2, {.has_shared_expert = true}), {1, 0.5, 3, 2.0F / 3});
}

TEST_P(RoutingTest, ALogitThatIsNotFiniteSpoilsOnlyItsOwnToken) {
  const float nan = FloatFromBits(kCanonicalNanBits);
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    EXPECT_TRUE(SameBits(Route(backend(), {1, 2, bad, 1, 5, 5}, 3, 2, {.renormalizes = true}),
                         {0, nan, 1, nan, 1, 0.5, 2, 0.5}));
  }
}

TEST_P(RoutingTest, EqualsTheReference) {
  Random random(1);
  for (const int64_t experts : {2, 8, 32, 33, 128, 257, kMaxExperts}) {
    for (int trial = 0; trial < 6; ++trial) {
      std::vector<float> logits = random.Floats(5 * experts, random.AnyValues());
      for (int64_t i = 0; i < experts; ++i) logits[i] = std::round(logits[i]);
      const int64_t chosen = random.Between(2, std::min<int64_t>(experts, kMaxChoices));
      const Routing how{.renormalizes = trial % 2 == 0, .has_shared_expert = trial % 3 == 0};
      const std::vector<float> scales = random.Floats(random.OneOf({0, 1}) * experts);
      ASSERT_TRUE(SameBits(Route(backend(), logits, experts, chosen, how, scales),
                           Route(reference(), logits, experts, chosen, how, scales)))
          << experts << " experts, trial " << trial;
    }
  }
}

REPROFARM_TEST_ON_ALL_BACKENDS(RoutingTest);

struct ExpertsShape {
  int64_t tokens;
  int64_t experts;
  int64_t chosen;
  int64_t hidden;
  int64_t width;
};

// A layer's experts with generated weights, on one back end.
class ExpertLayer {
 public:
  ExpertLayer(Backend& backend, std::string_view arithmetic, const ExpertsShape& shape,
              uint64_t seed)
      : runner_(backend, arithmetic),
        shape_(shape),
        random_(seed),
        dtype_(random_.OneOf({DType::kBf16, DType::kF16, DType::kF32})) {
    // The lowest experts get the most tokens, so that some have several tiles and some none.
    for (int64_t i = 0; i < shape.tokens * shape.chosen; ++i) {
      pairs_.push_back(
          static_cast<float>(random_.Between(0, random_.Between(0, shape.experts - 1))));
      pairs_.push_back(random_.Floats(1).front());
    }
    const Choices choices{{runner_.NewArray(pairs_), shape.tokens, 2 * shape.chosen},
                          shape.experts};
    const Matrix x{
        runner_.NewArray(random_.Floats(shape.tokens * shape.hidden, random_.AnyValues())),
        shape.tokens, shape.hidden};
    up_ = MakeProduct(x, choices, 2 * shape.width, shape.hidden);
    up_.then = {.kind = random_.OneOf({Elementwise::Kind::kGate, Elementwise::Kind::kClampedGate}),
                .out = runner_.NewMatrix(shape.tokens, shape.chosen * shape.width),
                .constant = 1.5F,
                .steepness = 1.702F};
    down_ = MakeProduct(up_.then.out, choices, shape.hidden, shape.width);
    sum_ = {down_.y,
            choices,
            {runner_.NewArray(random_.Floats(x.Elements())), x.rows, x.columns},
            seed % 2 == 0};
  }

  // As the decoder does it, which on a GPU is in a graph whose kernels overlap.
  std::vector<float> RunGrouped() {
    Multiplier& multiplier = runner_.multiplier();
    const int64_t choices = up_.choices.Count();
    const DeviceArray<std::byte> scratch(runner_.backend(),
                                         std::max(multiplier.ExpertScratchBytes(up_.w, choices),
                                                  multiplier.ExpertScratchBytes(down_.w, choices)));
    if (multiplier.TakesRoundedX()) up_.rounded = scratch.data();
    down_.x_is_rounded = multiplier.TakesRoundedX();
    down_.has_settled_choices = true;
    runner_.backend().Record([&] {
      multiplier.MultiplyExperts(up_, scratch.data());
      multiplier.MultiplyExperts(down_, scratch.data());
      runner_.Run(sum_);
    })();
    return Results();
  }

  std::vector<float> RunEachChoiceAsAProduct() {
    MultiplyEachChoice(up_);
    runner_.backend().Apply(up_.y, up_.then);
    MultiplyEachChoice(down_);
    runner_.Run(sum_);
    return Results();
  }

 private:
  ExpertProduct MakeProduct(const Matrix& x, const Choices& choices, int64_t n, int64_t k) {
    Backend& backend = runner_.backend();
    const DeviceWeights stored(backend, dtype_, n, k);
    ExpertStack w{runner_.multiplier().PreparedShape(stored.view()), shape_.experts};
    w.first = w.first.PlacedAt(runner_.NewArray(std::vector<std::byte>(w.StoredBytes())));
    for (int64_t e = 0; e < w.count; ++e) {
      backend.Generate(Generator::For(n, e, -3), stored.view());
      runner_.multiplier().PrepareInto(stored.view(), w.Expert(e));
    }
    return {.x = x,
            .choices = choices,
            .w = w,
            .bias = runner_.NewArray(random_.Floats(random_.OneOf({0, 1}) * w.count * n)),
            .y = runner_.NewMatrix(shape_.tokens, shape_.chosen * n)};
  }

  void MultiplyEachChoice(const ExpertProduct& product) {
    const Buffer scratch =
        runner_.backend().Allocate(runner_.multiplier().ScratchBytes(product.w.first, 1));
    for (int64_t i = 0; i < product.choices.Count(); ++i) {
      const auto expert = static_cast<int64_t>(pairs_[2 * i]);
      runner_.multiplier().Multiply(
          {.x = product.XByRow().Rows(i / product.ChoicesPerRowOfX(), 1),
           .w = product.w.Expert(expert),
           .bias =
               product.bias == nullptr ? nullptr : product.bias + (expert * product.w.first.rows),
           .y = product.ByChoice(product.y).Rows(i, 1)},
          scratch.get());
    }
  }

  std::vector<float> Results() const {
    std::vector<float> all;
    for (const Matrix& matrix : {up_.y, down_.y, sum_.out})
      std::ranges::copy(Download(runner_.backend(), matrix), std::back_inserter(all));
    return all;
  }

  OperationRunner runner_;
  ExpertsShape shape_;
  Random random_;
  DType dtype_;
  std::vector<float> pairs_;
  ExpertProduct up_;
  ExpertProduct down_;
  ExpertSum sum_;
};

class ExpertsTest : public BackendTest {
 protected:
  void Compare(const ExpertsShape& shape, uint64_t seed) {
    if (backend().info().is_gpu && !without_wgmma_)
      without_wgmma_ = OpenCudaBackend(GetParam(), {.block_kernel = "mma"});
    for (const char* arithmetic : {"ordered", "integer", "block"}) {
      SCOPED_TRACE(Cat(arithmetic, ", seed ", seed, ", ", shape.tokens, " tokens, ", shape.experts,
                       " experts"));
      const std::vector<float> expected =
          ExpertLayer(reference(), arithmetic, shape, seed).RunEachChoiceAsAProduct();
      EXPECT_TRUE(SameBits(ExpertLayer(backend(), arithmetic, shape, seed).RunGrouped(), expected));
      if (!without_wgmma_) continue;
      EXPECT_TRUE(
          SameBits(ExpertLayer(*without_wgmma_, arithmetic, shape, seed).RunGrouped(), expected))
          << "with mma.sync";
    }
  }

 private:
  std::unique_ptr<Backend> without_wgmma_;
};

// These have one token in narrow and in wide tiles, a few that are not sorted, and enough for each
// size of tile.
TEST_P(ExpertsTest, EachChoiceHasTheBitsOfAProductForEveryKindOfTile) {
  Compare({.tokens = 1, .experts = 4, .chosen = 3, .hidden = 1100, .width = 21}, 1);
  Compare({.tokens = 1, .experts = 2, .chosen = 32, .hidden = 500, .width = 9}, 6);
  Compare({.tokens = 10, .experts = 80, .chosen = 2, .hidden = 40, .width = 17}, 2);
  Compare({.tokens = 11, .experts = 7, .chosen = 2, .hidden = 300, .width = 35}, 3);
  Compare({.tokens = 50, .experts = 3, .chosen = 2, .hidden = 130, .width = 9}, 4);
  Compare({.tokens = 110, .experts = 2, .chosen = 2, .hidden = 200, .width = 6}, 5);
}

TEST_P(ExpertsTest, EachChoiceHasTheBitsOfAProductForRandomShapes) {
  const uint64_t seeds = backend().info().is_gpu ? 40 : 8;
  for (uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    Random random(seed);
    Compare({random.Between(1, 24), random.OneOf({1, 5, 40}), random.Between(1, 4),
             random.OneOf({1, 64, 257}), random.OneOf({1, 16, 129})},
            seed);
  }
}

REPROFARM_TEST_ON_ALL_BACKENDS(ExpertsTest);

TEST(ChoicesTest, AnIndexThatAFaultSpoiltStaysInRange) {
  std::vector<float> pairs = {3, 0, 4, 0, -1, 0, NAN, 0, 1e30F, 0};
  const Choices choices{{pairs.data(), 1, 10}, 4};
  EXPECT_EQ(choices.Expert(0), 3);
  for (int64_t i = 1; i < choices.Count(); ++i) EXPECT_EQ(choices.Expert(i), 0);
}

}  // namespace
}  // namespace reprofarm
