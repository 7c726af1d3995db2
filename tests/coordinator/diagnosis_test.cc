// Real probes on real back ends, passed by hand between the two sides and the diagnosis.
#include <random>

#include "agent/worker/executor.h"
#include "base/format/hex.h"
#include "coordinator/diagnosis/steps.h"
#include "kernels/devices.h"
#include "model/checkpoint/source.h"
#include "proto/pieces.h"
#include "replay/record.h"
#include "tests/coordinator/fixtures.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::HasSubstr;

v1::Case ModelCase(const std::string& shape, const std::string& arithmetic,
                   const std::vector<int>& lengths) {
  v1::Case spec = NewCase(arithmetic);
  v1::ModelCase& model = *spec.mutable_model();
  model.set_model("seeded:" + shape);
  model.set_content_hash(OpenSeededModel(model.model(), 0)->ContentHash(NoProgress));
  model.set_parameters(1);
  model.set_new_tokens(2);
  for (const int length : lengths) {
    v1::Prompt& prompt = *model.add_prompts();
    for (int i = 0; i < length; ++i) prompt.add_tokens((7 * i) % 200);
  }
  return spec;
}

class Side {
 public:
  Side(const std::string& drill, const std::string& device, int64_t batch)
      : backend_(OpenBackend(device)),
        executor_(*backend_, {.drill = Drill(drill)}),
        batch_(batch) {}

  v1::Outcome Run(const v1::Case& spec, const v1::Probe* probe, int repeats = 1) {
    v1::Task task;
    *task.mutable_spec() = spec;
    task.mutable_variation()->set_batch(batch_);
    task.mutable_variation()->set_threads(1);
    task.set_repeats(repeats);
    if (probe != nullptr) *task.mutable_probe() = *probe;
    v1::Outcome outcome = executor_.Run(task);
    EXPECT_LT(outcome.ByteSizeLong(), 15 << 20);
    return outcome;
  }

 private:
  std::unique_ptr<Backend> backend_;
  Executor executor_;
  int64_t batch_;
};

internal::Diagnosis Diagnose(const v1::Case& spec, Side& suspect, Side& peer,
                             const std::optional<v1::Kept>& kept = std::nullopt) {
  internal::Diagnosis diagnosis;
  diagnosis.mutable_explanation()->mutable_suspect()->set_device("first");
  diagnosis.mutable_explanation()->mutable_peer()->set_device("second");
  std::vector<ProbeRequest> requests = BeginDiagnosis(spec, diagnosis, kept, /*can_probe=*/true);
  while (!requests.empty()) {
    const ProbeRequest request = requests.back();
    requests.pop_back();
    const v1::Outcome outcome = (request.is_for_suspect ? suspect : peer).Run(spec, &request.probe);
    std::ranges::move(ContinueDiagnosis(spec, diagnosis, request, outcome),
                      std::back_inserter(requests));
  }
  return diagnosis;
}

// Restored in its full shape, a record gives what its narrowed form does.
void ExpectReplayable(const v1::OperationRecord& record) {
  CheckRecord(record);
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  OperationRunner runner(*backend, record.arithmetic());
  const Operation operation = Restore(record, runner);
  runner.Run(operation);
  EXPECT_EQ(ReadPlaces(*backend, OutputOf(operation), record), Recompute(record));
}

struct Aim {
  std::string shape;
  std::string arithmetic;
  int layer;
  std::string operation;
};

TEST(DiagnosisTest, FindsAFlipInEachKindOfOperationToItsElement) {
  const std::vector<Aim> aims = {{"tiny", "ordered", -1, "embedding"},
                                 {"tiny", "ordered", 1, "attention_norm"},
                                 {"tiny", "integer", 1, "qkv"},
                                 {"tiny", "ordered", 0, "rope"},
                                 {"tiny", "ordered", 1, "attention"},
                                 {"tiny", "ordered", 0, "attention_residual"},
                                 {"tiny", "ordered", 1, "up"},
                                 {"tiny", "ordered", 0, "activation"},
                                 {"tiny", "ordered", -1, "logits"},
                                 {"tiny-qwen3", "ordered", 1, "head_norm"},
                                 {"tiny-gemma2", "ordered", -1, "embedding_scale"},
                                 {"tiny-gemma2", "ordered", 0, "attention"},
                                 {"tiny-gemma2", "ordered", -1, "logit_cap"},
                                 {"tiny-gpt2", "ordered", 0, "feed_forward_norm"},
                                 {"tiny-gpt2", "ordered", 1, "activation"},
                                 {"tiny-gpt2", "ordered", 1, "down"}};
  for (const Aim& aim : aims) {
    SCOPED_TRACE(Cat(aim.shape, ' ', aim.operation));
    const std::string layer = aim.layer < 0 ? "" : Cat(",layer=", aim.layer);
    Side faulty(Cat("flip:operation=", aim.operation, layer, ",position=139,column=77,bit=21"),
                "cpu", 1);
    Side healthy("", "cpu", 2);
    // The healthy one is suspected at first.
    const internal::Diagnosis diagnosis =
        Diagnose(ModelCase(aim.shape, aim.arithmetic, {3, 140}), healthy, faulty);
    const v1::Explanation& found = diagnosis.explanation();
    ASSERT_EQ(found.ruling(), v1::RULING_SUSPECT_IS_WRONG) << found.summary();
    EXPECT_EQ(found.suspect().device(), "second");
    EXPECT_EQ(std::tuple(found.operation(), found.layer(), found.sequence(), found.step(),
                         found.differing_elements()),
              std::tuple(aim.operation, aim.layer, 2, 1, 1));
    const v1::Element& element = found.elements(0);
    EXPECT_EQ(std::tuple(element.row(), element.column(), Hex(element.xor_mask()), element.ulps()),
              std::tuple(139, 77, "00200000", 1 << 21));
    EXPECT_EQ(element.reference().bits(), element.peer().bits());
    EXPECT_EQ(diagnosis.refuted_size(), 1);
    ExpectReplayable(diagnosis.suspect().record());
  }
}

TEST(DiagnosisTest, GivesTheFirstDifferingTokenWithItsMargins) {
  Side faulty("flip:operation=logits,position=3,column=5,bit=30", "cpu", 0);
  Side healthy("", "cpu", 0);
  const v1::Explanation found =
      Diagnose(ModelCase("tiny", "ordered", {3}), faulty, healthy).explanation();
  ASSERT_GT(found.elements(0).suspect().number(), 1e30)
      << "choose a column with a small, positive logit";
  const v1::TokenSplit& split = found.first_token();
  EXPECT_EQ(std::tuple(found.step(), split.sequence(), split.step(), split.suspect_token()),
            std::tuple(2, 1, 2, 5));
  EXPECT_GT(split.suspect_margin(), 1e30);
  EXPECT_GT(split.peer_margin(), 0);
}

TEST(DiagnosisTest, GoesOnBeyondOneTraceInALongCase) {
  std::vector<int> lengths(4000, 2);
  lengths.back() = 3;
  ASSERT_GT(4 * std::ssize(lengths) * 40, kMaxTraceKeys);
  Side faulty("flip:operation=down,layer=1,position=3,bit=22", "cpu", 0);
  Side healthy("", "cpu", 0);
  const v1::Explanation found =
      Diagnose(ModelCase("tiny", "ordered", lengths), faulty, healthy).explanation();
  EXPECT_EQ(std::tuple(found.ruling(), found.sequence(), found.operation()),
            std::tuple(v1::RULING_SUSPECT_IS_WRONG, 4000, "down"));
}

v1::Case ProductCase(int64_t m, int64_t n, int64_t k) {
  v1::Case spec = SuiteOf(1).cases(0).spec();
  spec.mutable_gemm()->set_m(m);
  spec.mutable_gemm()->set_n(n);
  spec.mutable_gemm()->set_k(k);
  spec.mutable_gemm()->set_weights(v1::WEIGHT_TYPE_F16);
  return spec;
}

TEST(DiagnosisTest, CountsAndBoundsTheElementsOfALargeProduct) {
  Side faulty("flip", "cpu", 0);
  Side healthy("", "cpu", 0);
  const internal::Diagnosis some = Diagnose(ProductCase(700, 900, 800), faulty, healthy);
  const v1::Explanation& found = some.explanation();
  EXPECT_EQ(std::tuple(found.differing_elements(), found.has_more(), found.rows().last(),
                       found.columns().count()),
            std::tuple(700, false, 699, 1));
  EXPECT_EQ(some.suspect().record().w().held_size(), 1);
  ExpectReplayable(some.suspect().record());

  const v1::Explanation many = Diagnose(ProductCase(100'000, 70, 1), faulty, healthy).explanation();
  EXPECT_TRUE(many.has_more());
  EXPECT_EQ(many.ruling(), v1::RULING_SUSPECT_IS_WRONG);

  const v1::Explanation deep =
      Diagnose(ProductCase(1, 1, 2'000'000), faulty, healthy).explanation();
  EXPECT_EQ(std::tuple(deep.differing_elements(), deep.ruling()),
            std::tuple(1, v1::RULING_UNDECIDED));
  EXPECT_THAT(deep.summary(), HasSubstr("too large"));
}

TEST(DiagnosisTest, SaysSoIfNothingRecursAndShowsWhatWasKept) {
  Side healthy("", "cpu", 0);
  const v1::Case spec = ModelCase("tiny", "ordered", {3});
  const internal::Diagnosis nothing = Diagnose(spec, healthy, healthy);
  EXPECT_EQ(nothing.explanation().summary(), "It did not recur in 8 more executions.");
  EXPECT_EQ(nothing.refuted_size(), 0);

  const v1::Outcome outcome = Side("intermittent", "cpu", 0).Run(spec, nullptr, /*repeats=*/2);
  const v1::Explanation kept = Diagnose(spec, healthy, healthy, outcome.kept()).explanation();
  EXPECT_EQ(std::tuple(kept.state(), kept.operation(), Hex(kept.elements(0).xor_mask())),
            std::tuple(v1::EXPLANATION_STATE_DID_NOT_RECUR, "logits", "00000001"));
}

TEST(DiagnosisTest, AKeptProductIsRuledOnWithNoRerun) {
  const v1::Case spec = ProductCase(3, 70, 50);
  const v1::Outcome outcome = Side("intermittent", "cpu", 0).Run(spec, nullptr, /*repeats=*/2);
  internal::Diagnosis diagnosis;
  EXPECT_TRUE(BeginDiagnosis(spec, diagnosis, outcome.kept(), /*can_probe=*/false).empty());
  EXPECT_THAT(diagnosis.refuted(), testing::ElementsAre(outcome.digests(1).digest()));
}

// Changes one number of the message, or of a message inside it.
void Mutate(google::protobuf::Message& message, std::mt19937& random) {
  using Field = google::protobuf::FieldDescriptor;
  const auto* reflection = message.GetReflection();
  const Field* field = message.GetDescriptor()->field(
      static_cast<int>(random() % message.GetDescriptor()->field_count()));
  const int64_t value = std::array<int64_t, 7>{-1, 0, 1, 2, 3, 77, INT64_MAX}[random() % 7];
  if (field->is_repeated()) {
    if (field->cpp_type() == Field::CPPTYPE_INT64)
      return reflection->AddInt64(&message, field, value);
    return Mutate(*reflection->AddMessage(&message, field), random);
  }
  if (field->cpp_type() == Field::CPPTYPE_MESSAGE)
    return Mutate(*reflection->MutableMessage(&message, field), random);
  if (field->cpp_type() == Field::CPPTYPE_INT64)
    return reflection->SetInt64(&message, field, value);
  if (field->cpp_type() == Field::CPPTYPE_ENUM)
    return reflection->SetEnumValue(&message, field, static_cast<int>(random() % 12));
  reflection->ClearField(&message, field);
}

TEST(DiagnosisTest, ADamagedRecordIsRefusedOrComputed) {
  std::mt19937 random(1);
  Side healthy("", "cpu", 0);
  int refused = 0;
  int computed = 0;
  for (const char* operation :
       {"qkv", "head_norm", "rope", "attention", "attention_residual", "attention_norm"}) {
    Side faulty(Cat("flip:layer=0,position=2,bit=22,operation=", operation), "cpu", 0);
    const internal::Diagnosis diagnosis =
        Diagnose(ModelCase("tiny-qwen3", "ordered", {3}), faulty, healthy);
    for (int trial = 0; trial < 400; ++trial) {
      v1::OperationRecord record = diagnosis.suspect().record();
      for (auto changes = 1 + (random() % 2); changes > 0; --changes) Mutate(record, random);
      const std::string message = MessageOf(ErrorKind::kBadInput, [&] {
        CheckRecord(record);
        EXPECT_EQ(std::ssize(Recompute(record)), record.places_size());
      });
      ++(message == "(no error)" ? computed : refused);
    }
  }
  EXPECT_GT(std::min(refused, computed), 300);
}

}  // namespace
}  // namespace reprofarm
