#include <set>

#include "kernels/devices.h"
#include "model/engine/batch_plan.h"
#include "model/engine/generation.h"
#include "tests/model/tiny_shapes.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::HasSubstr;

// Changes the first element of the last row.
void Overwrite(const Matrix& matrix, float value) { *matrix.Row(matrix.rows - 1) = value; }

class DecoderTest : public testing::TestWithParam<const char*> {
 protected:
  Digest Run(const TraceHook& after, const TraceHook& before = nullptr) {
    return Generate(model(), {.prompts = {{5, 6, 7}}, .new_tokens = 2, .tracer = {before, after}})
        .CombinedDigest();
  }

  Backend& backend() { return *backend_; }
  DeviceModel& model() { return model_; }

 private:
  std::unique_ptr<Backend> backend_ = OpenBackend("cpu");
  DeviceModel model_{*backend_, OpenSeededModel(GetParam(), 0), "ordered"};
};

TEST_P(DecoderTest, AFaultInATracedOperationReachesTheDigest) {
  constexpr float kChosenLogit = 50;  // That of an expert which is not chosen may have no effect.
  std::set<std::pair<int64_t, std::string>> operations;
  const Digest clean =
      Run([&](const TracePoint& point) { operations.emplace(point.layer, point.operation); });
  ASSERT_GE(operations.size(), 1 + (2 * 9) + 2);
  EXPECT_EQ(Run(nullptr), clean);
  EXPECT_EQ(Run(nullptr, [](const TracePoint&) {}), clean);
  for (const auto& target : operations) {
    const Digest faulty = Run(
        [&](const TracePoint& point) {
          if (point.layer == target.first && point.operation == target.second)
            Overwrite(point.output, point.operation == "router" ? kChosenLogit : 0.123F);
        },
        [](const TracePoint&) {});
    EXPECT_NE(faulty, clean) << target.second << " of layer " << target.first;
  }
}

TEST_P(DecoderTest, AnOperationHasOneOrdinalInEveryPassFusedOrNot) {
  std::map<std::pair<int64_t, std::string>, int64_t> ordinals;
  const auto note = [&](const TracePoint& point) {
    const auto known = ordinals.emplace(std::pair(point.layer, point.operation), point.ordinal);
    EXPECT_EQ(known.first->second, point.ordinal) << point.operation;
    EXPECT_LT(point.ordinal, Decoder::OrdinalBound(model().config()));
    EXPECT_EQ(std::ssize(point.tokens), point.output.rows) << point.operation;
  };
  Run(note);
  Run(note, note);
}

TEST_P(DecoderTest, TheTraceSeesNoOutputUnwritten) {
  Run([&](const TracePoint& point) {
    EXPECT_THAT(backend().Argmax(point.output), testing::Each(testing::Ne(kNonFiniteRow)))
        << point.operation;
  });
}

TEST_P(DecoderTest, LogitsThatAreNotFiniteAreAnError) {
  const auto poison = [&](const TracePoint& point) {
    if (point.operation == "logits") Overwrite(point.output, FloatFromBits(kCanonicalNanBits));
  };
  EXPECT_THAT(MessageOf(ErrorKind::kNonFinite, [&] { Run(poison); }),
              HasSubstr("prompt 1 at step 1"));
}

TEST_P(DecoderTest, AFlippedBitInAWeightChangesTheInputDigest) {
  model().MakeRoom(0, NoProgress);
  const Digest clean = model().DigestWeights(NoProgress);
  const Weights& layer = model().Layer(1);
  const Tensor down = layer.Has(Part::kExpertsDown) ? layer.ExpertsOf(Part::kExpertsDown).Expert(3)
                                                    : layer.MatrixOf(Part::kDown);
  down.StoreBits(143, down.columns - 1, down.LoadBits(143, down.columns - 1) ^ 1);
  EXPECT_NE(model().DigestWeights(NoProgress), clean);
}

TEST_P(DecoderTest, CountsItsWeightsToTheByte) {
  backend().LimitMemory(model().WeightsBytes() + 1'000'000);
  model().MakeRoom(0, NoProgress);
  EXPECT_EQ(backend().FreeBytes(), 1'000'000);
}

INSTANTIATE_TEST_SUITE_P(Families, DecoderTest, testing::ValuesIn(kTinyShapes));

TEST(DeviceModelTest, AnyMemoryLimitGivesTheSameDigestsOrSaysWhatIsNeeded) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  const GenerationRequest request{.prompts = {{1, 2, 3}, Tokens(70, 4), {5}}, .new_tokens = 2};
  DeviceModel model(*backend, OpenSeededModel("seeded:tiny-gemma2", 0), "ordered");
  const Digest expected = Generate(model, request).CombinedDigest();
  const Digest weights = model.DigestWeights(NoProgress);
  std::set<int64_t> outcomes;
  for (int64_t limit = 2'500'000; limit > 500'000; limit -= 50'000) {
    backend->LimitMemory(limit);
    const std::string refusal = MessageOf(ErrorKind::kOutOfMemory, [&] {
      EXPECT_EQ(Generate(model, request).CombinedDigest(), expected) << limit;
      EXPECT_EQ(model.DigestWeights(NoProgress), weights) << limit;
    });
    if (refusal != "(no error)") {
      EXPECT_THAT(refusal, HasSubstr("one layer at a time")) << limit;
    }
    outcomes.insert(refusal == "(no error)" ? model.StreamedLayers() : -1);
  }
  EXPECT_THAT(outcomes, testing::IsSupersetOf({0, 2, -1}));
}

TEST(BatchPlanTest, MemoryIsLinearInLengthAndSmallBesideTheWeightsAndTheCache) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  const DeviceModel model(*backend, OpenSeededModel("seeded:llama-3.1-8b", 0), "ordered");
  for (const int64_t length : {8192, 131072}) {
    const DecoderCapacity capacity{
        .rows = 4096, .chunk = 4096, .logit_rows = 1, .lengths = {length}};
    const int64_t cache = length * 32 * 2 * 8 * 128 * 4;
    EXPECT_LT(Workspace(model, capacity, nullptr).bytes - cache, model.WeightsBytes() / 10);
  }
}

TEST(BatchPlanTest, OnlyLayersThatSeeEveryPositionGrowWithTheLength) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  // With each, the bytes of a position in its layers that have a whole cache of their own.
  for (const auto& [name, cached] : {std::pair("seeded:mistral-7b-v0.1", 0),
                                     {"seeded:gemma-3-4b", 5 * 4 * 256 * 8},
                                     {"seeded:gemma-4-e2b", 3 * 512 * 8},
                                     {"seeded:gpt-oss-20b", 12 * 8 * 64 * 8},
                                     {"seeded:qwen3.5-9b", 8 * 4 * 256 * 8}}) {
    const DeviceModel model(*backend, OpenSeededModel(name, 0), "ordered");
    const auto bytes = [&](int64_t length) {
      return Workspace(model, {.rows = 4096, .chunk = 4096, .logit_rows = 1, .lengths = {length}},
                       nullptr)
          .bytes;
    };
    constexpr int64_t kTablesAndPartials = 3500;
    const int64_t for_each_position = (bytes(102'400) - bytes(10'240)) / (102'400 - 10'240);
    EXPECT_GE(for_each_position, cached) << name;
    EXPECT_LE(for_each_position, cached + kTablesAndPartials) << name;
  }
}

// The counts are in billions, and leave out any towers for images and sound.
TEST(SeededModelTest, AShapeHasItsModelsNumberOfParameters) {
  for (const auto& [name, billions] : {std::pair("gemma-3-4b", 3.88),
                                       {"phi-3-mini-4k", 3.82},
                                       {"phi-4", 14.66},
                                       {"olmo-2-7b", 7.30},
                                       {"olmo-3-7b", 7.30},
                                       {"smollm3-3b", 3.08},
                                       {"granite-3.3-8b", 8.17},
                                       {"glm-4-9b", 9.40},
                                       {"mistral-small-3", 23.57},
                                       {"mixtral-8x7b", 46.70},
                                       {"qwen3-30b-a3b", 30.53},
                                       {"gpt-oss-20b", 20.91},
                                       {"gemma-4-e2b", 4.63},
                                       {"gemma-4-26b-a4b", 25.25},
                                       {"qwen3.5-9b", 8.95},
                                       {"qwen3.5-35b-a3b", 34.66}}) {
    const int64_t parameters = CountParameters(OpenSeededModel(Cat("seeded:", name), 0)->config());
    EXPECT_NEAR(static_cast<double>(parameters) / 1e9, billions, 0.01) << name;
  }
}

TEST(BatchPlanTest, ABatchShrinksToFitUnlessItWasAskedFor) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  backend->LimitMemory(3'000'000);
  const DeviceModel model(*backend, OpenSeededModel("seeded:tiny", 0), "ordered");
  GenerationRequest request{.prompts = std::vector<Tokens>(100, {1})};
  EXPECT_GT(PlanBatches(model, request).batches.size(), 1);
  request.batch = 100;
  EXPECT_EQ(PlanBatches(model, request).batches.size(), 1);
}

TEST(SeededModelTest, ShapesHaveThePublishedNumberOfParameters) {
  const std::map<std::string, int64_t> published = {{"gpt2", 124'439'808},
                                                    {"smollm2-135m", 134'515'008},
                                                    {"llama-2-7b", 6'738'415'616},
                                                    {"llama-3.2-1b", 1'235'814'400},
                                                    {"llama-3.2-3b", 3'212'749'824},
                                                    {"Llama-3.1-8B", 8'030'261'248},
                                                    {"llama-3.1-70b", 70'553'706'496},
                                                    {"mistral-7b-v0.1", 7'241'732'096},
                                                    {"mistral-7b-v0.3", 7'248'023'552},
                                                    {"qwen2.5-0.5b", 494'032'768},
                                                    {"qwen2.5-7b", 7'615'616'512},
                                                    {"qwen3-4b", 4'022'468'096},
                                                    {"qwen3-8b", 8'190'735'360},
                                                    {"gemma-2-2b", 2'614'341'888}};
  for (const auto& [shape, parameters] : published) {
    EXPECT_EQ(CountParameters(OpenSeededModel("seeded:" + shape, 0)->config()), parameters)
        << shape;
  }
}

}  // namespace
}  // namespace reprofarm
