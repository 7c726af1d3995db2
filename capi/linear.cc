// Packed weights, and the products with them.
#include <algorithm>

#include "capi/device.h"
#include "capi/status.h"
#include "kernels/buffer_divider.h"

namespace reprofarm::capi {
namespace {

// A longer product is done in pieces, so that its FP32 results take no more than about this.
constexpr int64_t kMostResultBytes = int64_t{256} << 20;
constexpr int64_t kPieceRowMultiple = 256;

ExpertStack StackOf(const Device& device, const ReprofarmWeights& weights) {
  CheckArithmetic(weights.arithmetic);
  CheckSize("the number of matrices", weights.count, 1, kMaxExperts);
  CheckSize("N", weights.n, 1);
  CheckSize("K", weights.k, 1);
  const Tensor shape =
      device.PackedShape(weights.arithmetic, DTypeOf(weights.type), weights.n, weights.k);
  return {.first = shape.PlacedAt(weights.packed), .count = weights.count};
}

void Pack(Device& device, const ReprofarmWeights& weights, const void* values) {
  const ExpertStack stack = StackOf(device, weights);
  const Input all{values, weights.type};
  device.Zero(weights.packed, stack.StoredBytes());
  for (int64_t i = 0; i < stack.count; ++i)
    device.Pack(all.From(i * weights.n * weights.k), stack.Expert(i));
}

void Export(Device& device, const ReprofarmWeights& weights, void* values, float* scales) {
  const ExpertStack stack = StackOf(device, weights);
  const Output out{values, stack.first.is_scaled ? kReprofarmF16 : weights.type};
  const int64_t elements = weights.n * weights.k;
  for (int64_t i = 0; i < stack.count; ++i) {
    const Tensor w = stack.Expert(i);
    device.ForEachElement(elements, ExportWeights{w.Integers(), out.From(i * elements)});
    if (w.is_scaled) device.ForEachElement(w.rows, Convert{{w.scales}, {scales + (i * w.rows)}});
  }
}

void Import(Device& device, const ReprofarmWeights& weights, const void* values,
            const float* scales) {
  const ExpertStack stack = StackOf(device, weights);
  if (!stack.first.is_scaled) return Pack(device, weights, values);
  const Input integers{values, kReprofarmF16};
  const int64_t elements = weights.n * weights.k;
  device.Zero(weights.packed, stack.StoredBytes());
  for (int64_t i = 0; i < stack.count; ++i) {
    const Tensor w = stack.Expert(i);
    device.ForEachElement(elements, ImportIntegers{integers.From(i * elements), w});
    device.ForEachElement(w.rows, Convert{{scales + (i * w.rows)}, {w.scales}});
  }
}

// A linear layer's product, with its scratch memory laid out for one piece of the rows.
class LinearPlan {
 public:
  LinearPlan(Device& device, const ReprofarmWeights& weights, const ReprofarmLinear& job,
             void* scratch)
      : device_(device), job_(job), type_(weights.type), w_(StackOf(device, weights)) {
    CheckType(job.out_type);
    CheckSize("the number of rows", job.rows, 0);
    CheckSize("the number of choices", job.choices, weights.count > 1 ? 1 : 0, kMaxExperts);
    const int64_t fitting = kMostResultBytes / (Results() * weights.n * int64_t{sizeof(float)});
    piece_ =
        std::min(job.rows, std::max<int64_t>(fitting / kPieceRowMultiple, 1) * kPieceRowMultiple);
    BufferDivider divider(scratch);
    for_kernels_ = divider.Take<std::byte>(job.choices > 0
                                               ? device.ExpertScratchBytes(w_, piece_ * job.choices)
                                               : device.ProductScratchBytes(w_.first, piece_));
    if (device.NeedsWidenedX(w_.first)) widened_ = divider.Take<float>(piece_ * weights.k);
    pairs_ = divider.Take<float>(2 * piece_ * job.choices);
    y_ = divider.Take<float>(piece_ * Results() * weights.n);
    bytes_ = divider.used();
  }

  int64_t bytes() const { return bytes_; }

  void Run() const {
    for (int64_t first = 0; first < job_.rows; first += piece_)
      RunPiece(first, std::min(piece_, job_.rows - first));
  }

 private:
  // The rows of y for each row of x.
  int64_t Results() const { return std::max<int64_t>(job_.choices, 1); }

  void RunPiece(int64_t first, int64_t rows) const {
    const int64_t n = w_.first.rows;
    const Input x = Input{job_.x, type_}.From(first * w_.first.columns);
    const Matrix widened{widened_, rows, w_.first.columns};
    const Matrix y{y_, rows * Results(), n};
    const int64_t* experts = job_.choices > 0 ? job_.experts + (first * job_.choices) : nullptr;
    if (experts == nullptr) {
      device_.MultiplyPacked(x, widened, w_.first, y, for_kernels_);
    } else {
      const Choices choices{.pairs = {pairs_, rows, 2 * job_.choices}, .experts = w_.count};
      device_.ForEachElement(choices.pairs.Elements(), ListChoices{experts, w_.count, pairs_});
      device_.MultiplyExperts(
          x, {.x = widened, .choices = choices, .w = w_, .y = {y_, rows, job_.choices * n}},
          for_kernels_);
    }
    const Output out = Output{job_.out, job_.out_type}.From(first * Results() * n);
    if (job_.bias == nullptr) return device_.ForEachElement(y.Elements(), Convert{{y_}, out});
    device_.ForEachElement(y.Elements(), AddBias{y, {job_.bias, type_}, experts, w_.count, out});
  }

  Device& device_;
  const ReprofarmLinear& job_;
  ReprofarmType type_;
  ExpertStack w_;
  int64_t piece_ = 0;
  void* for_kernels_ = nullptr;
  float* widened_ = nullptr;
  float* pairs_ = nullptr;
  float* y_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace
}  // namespace reprofarm::capi

namespace capi = reprofarm::capi;

ReprofarmStatus ReprofarmPackedBytes(ReprofarmDevice* device, const ReprofarmWeights* weights,
                                     int64_t* bytes) {
  return capi::StatusOf(
      [&] { *bytes = capi::StackOf(*capi::DeviceTurn(device, nullptr), *weights).StoredBytes(); });
}

ReprofarmStatus ReprofarmPack(ReprofarmDevice* device, void* stream,
                              const ReprofarmWeights* weights, const void* values) {
  return capi::StatusOf([&] { capi::Pack(*capi::DeviceTurn(device, stream), *weights, values); });
}

ReprofarmStatus ReprofarmExport(ReprofarmDevice* device, void* stream,
                                const ReprofarmWeights* weights, void* values, float* scales) {
  return capi::StatusOf(
      [&] { capi::Export(*capi::DeviceTurn(device, stream), *weights, values, scales); });
}

ReprofarmStatus ReprofarmImport(ReprofarmDevice* device, void* stream,
                                const ReprofarmWeights* weights, const void* values,
                                const float* scales) {
  return capi::StatusOf(
      [&] { capi::Import(*capi::DeviceTurn(device, stream), *weights, values, scales); });
}

ReprofarmStatus ReprofarmLinearScratchBytes(ReprofarmDevice* device,
                                            const ReprofarmWeights* weights,
                                            const ReprofarmLinear* linear, int64_t* bytes) {
  return capi::StatusOf([&] {
    const capi::DeviceTurn turn(device, nullptr);
    *bytes = capi::LinearPlan(*turn, *weights, *linear, nullptr).bytes();
  });
}

ReprofarmStatus ReprofarmApplyLinear(ReprofarmDevice* device, void* stream,
                                     const ReprofarmWeights* weights, const ReprofarmLinear* linear,
                                     void* scratch) {
  return capi::StatusOf([&] {
    const capi::DeviceTurn turn(device, stream);
    capi::LinearPlan(*turn, *weights, *linear, scratch).Run();
  });
}
