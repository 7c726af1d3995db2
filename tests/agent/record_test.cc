// Records of every operation of every kind of layer.
#include "replay/record.h"

#include <numeric>

#include "kernels/devices.h"
#include "model/engine/generation.h"
#include "replay/recorder.h"
#include "tests/model/tiny_shapes.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

// Records one element of each operation, and holds the record to what the operation then gave.
class RecordChecker {
 public:
  RecordChecker(Backend& backend, std::string arithmetic)
      : backend_(backend), arithmetic_(std::move(arithmetic)) {}

  Tracer AsTracer() {
    return {[this](const TracePoint& point) { Before(point); },
            [this](const TracePoint& point) { After(point); }};
  }
  int64_t checked() const { return checked_; }

 private:
  void Before(const TracePoint& point) {
    element_ = static_cast<int64_t>(Mix(checked_) % point.output.Elements());
    record_ = RecordOperation(backend_, point.operands, arithmetic_, {element_})
                  .value_or(v1::OperationRecord());
  }

  void After(const TracePoint& point) {
    SCOPED_TRACE(Cat(arithmetic_, ' ', point.operation, " of layer ", point.layer));
    ++checked_;
    const std::vector<uint32_t> expected = {BitsOf(point.output.data[element_])};
    CheckRecord(record_);
    CheckRecord(KeepNeededRows(record_));
    EXPECT_EQ(Recompute(record_), expected);

    OperationRunner runner(backend_, arithmetic_);
    const Operation restored = Restore(record_, runner);
    const Matrix overwritten = OverwrittenInput(restored);
    const std::vector<float> initial = Download(backend_, overwritten);
    for (int launch = 0; launch < 2; ++launch) {
      UploadArray(backend_, initial, overwritten.data);
      runner.Run(restored);
      EXPECT_EQ(ReadPlaces(backend_, OutputOf(restored), record_), expected);
    }
  }

  Backend& backend_;
  std::string arithmetic_;
  int64_t element_ = 0;
  v1::OperationRecord record_;
  int64_t checked_ = 0;
};

class RecordTest : public testing::TestWithParam<const char*> {};

// The first prompt is long for LongRoPE, and both take more than one pass.
TEST_P(RecordTest, EachOperationIsRecomputedAndReplayedToTheBit) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  for (const char* arithmetic : {"ordered", "integer", "block"}) {
    DeviceModel model(*backend, OpenSeededModel(GetParam(), 0), arithmetic);
    RecordChecker checker(*backend, arithmetic);
    Tokens prompt(66);
    std::iota(prompt.begin(), prompt.end(), 0);
    Generate(model, {.prompts = {prompt, {7, 8}},
                     .new_tokens = 2,
                     .prefill_chunk = 60,
                     .tracer = checker.AsTracer()});
    EXPECT_GT(checker.checked(), 50);
  }
}

INSTANTIATE_TEST_SUITE_P(Families, RecordTest, testing::ValuesIn(kTinyShapes));

}  // namespace
}  // namespace reprofarm
