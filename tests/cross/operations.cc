#include "tests/cross/operations.h"

#include <initializer_list>
#include <vector>

#include "kernels/math/fingerprint.h"
#include "kernels/multiplier.h"
#include "kernels/operation_runner.h"

namespace reprofarm {
namespace {

enum class Values { kOrdinary, kWide, kSubnormal, kNonFinite };

// One seed's inputs, and the printing of its results.
class Trial {
 public:
  Trial(Backend& backend, std::ostream& out, uint64_t seed)
      : backend_(backend), out_(out), seed_(seed), counter_(Mix(seed)) {}

  void Product(std::string_view arithmetic) {
    const int64_t m = OneOf({1, 1, 2, 3, 4, 5, 6, 7, 13, 25, 190});
    const int64_t n = 2 * Between(1, m > 25 ? 20 : 90);
    const int64_t whole_segments = Between(0, m == 1 ? 9 : 2);
    const int64_t k = (kSegment * whole_segments) + OneOf({1, 4, 37, 127, 128});
    const DeviceMatrix x = AnyMatrix(m, k);
    const std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend_, arithmetic);
    const DeviceWeights w = multiplier->Prepare(AnyWeights(n, k));
    const Buffer scratch = backend_.Allocate(multiplier->ScratchBytes(w.view(), m));
    const DeviceMatrix bias = AnyMatrix(1, n);
    const DeviceMatrix y(backend_, m, n);
    Elementwise then = AnyElementwise();
    const DeviceMatrix result = AnyMatrix(m, n / then.Arity());
    then.out = result.view();
    multiplier->Multiply({.x = x.view(),
                          .w = w.view(),
                          .bias = OneOf<const float*>({nullptr, bias.view().data}),
                          .y = y.view(),
                          .then = then},
                         scratch.get());
    Print(Cat(arithmetic, " product"), y);
    Print("after the product", result);
  }

  void Rows() {
    const int64_t rows = Between(1, 5);
    const int64_t columns = 2 * Between(1, 700);
    const DeviceMatrix x = AnyMatrix(rows, columns);
    const DeviceMatrix gain = MatrixOf(Values::kOrdinary, 2, columns);
    const DeviceMatrix normalized(backend_, rows, columns);
    const auto* bias = OneOf<const float*>({nullptr, gain.view().Row(1)});
    backend_.Normalize(x.view(), {.gain = gain.view().data, .bias = bias, .epsilon = 1e-5F},
                       normalized.view());
    Print("norm", normalized);

    Elementwise operation = AnyElementwise();
    const DeviceMatrix result = AnyMatrix(rows, columns / operation.Arity());
    operation.out = result.view();
    backend_.Apply(x.view(), operation);
    Print("element-wise", result);
    Print("argmax", Join(backend_.Argmax(x.view()), " "));

    const Draw draw{.noise_key = static_cast<uint64_t>(Between(0, 1000)),
                    .top_k = Between(0, columns),
                    .temperature = 0.7F,
                    .top_p = OneOf<float>({0.9F, 1.0F})};
    Print("samples", Join(backend_.Sample(x.view(), std::vector<Draw>(rows, draw)), " "));
    for (const float value : backend_.LogProbabilities(x.view(), std::vector<int32_t>(rows, 1))) {
      Print("log-probability", Cat(BitsOf(value)));
    }
  }

  void Weights() {
    const int64_t n = Between(1, 70);
    const int64_t k = Between(1, 300);
    const DeviceWeights w = AnyWeights(n, k);
    Print("fingerprints", Join(backend_.FingerprintRows(w.view()), " "));
    const DeviceMatrix widened(backend_, n, k);
    backend_.Repack(w.view(), widened.view().AsTensor());
    Print("widened", widened);

    backend_.Generate(Generator::For(seed_, /*stream=*/0, /*exponent=*/0), w.view());
    const DeviceArray<int32_t> indices(backend_, {static_cast<int32_t>(n - 1), 0});
    const DeviceMatrix gathered(backend_, 2, k);
    backend_.Gather(w.view(), indices.data(), gathered.view());
    Print("generated", gathered);
  }

  void Attention() {
    const int64_t keys = Between(1, 2);
    const Heads heads{
        .queries = keys * OneOf({1, 2, 3, 5}), .keys = keys, .size = OneOf({2, 6, 24, 38, 64})};
    const int32_t length = OneOf({1, 5, 64, 135});
    const Scoring scoring{
        .scale = 0.25F, .cap = OneOf({0.0F, 5.0F}), .window = OneOf({0, 0, 3, 65})};
    const DeviceMatrix qkv = AnyMatrix(length, heads.QkvColumns());
    for (const char* arithmetic : {"ordered", "block"}) {
      OperationRunner runner(backend_, arithmetic);
      AttentionInput input = runner.NewSequence(heads, qkv.view());
      input.scoring = scoring;
      runner.Run(HeadPreparation{input, {}});
      const DeviceMatrix attended(backend_, length, heads.queries * heads.size);
      runner.Run(reprofarm::Attention{input, attended.view()});
      Print("attention", attended);
    }
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Mix(counter_++) % static_cast<uint64_t>(high - low + 1));
  }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  Values AnyValues() {
    using enum Values;
    return OneOf({kOrdinary, kOrdinary, kWide, kSubnormal, kNonFinite});
  }

  Elementwise AnyElementwise() {
    using enum Elementwise::Kind;
    return {.kind = OneOf({kAdd, kScale, kCap, kActivate, kGate}),
            .constant = OneOf({0.3F, 30.0F}),
            .activation = OneOf({Activation::kSilu, Activation::kGelu})};
  }

  // The stored bits of one of `count` elements.
  uint32_t Element(DType dtype, Values values, int64_t count) {
    const bool is_f16 = dtype == DType::kF16;
    const int fraction_bits = is_f16 ? 10 : 23;
    const int64_t bias = is_f16 ? 15 : 127;
    int64_t exponent = bias + (values == Values::kWide ? Between(-14, 14) : Between(-3, 0));
    int64_t fraction = Between(0, (1 << fraction_bits) - 1);
    if (values == Values::kSubnormal) exponent = Between(0, 1);
    if (values == Values::kNonFinite && Between(0, count) < 3) {
      exponent = (2 * bias) + 1;
      fraction *= Between(0, 1);
    }
    const int64_t sign = Between(0, 1) << (is_f16 ? 15 : 31);
    const auto bits = static_cast<uint32_t>(sign | (exponent << fraction_bits) | fraction);
    return dtype == DType::kBf16 ? bits >> 16 : bits;
  }

  void Fill(const Tensor& tensor, Values values) {
    const int64_t count = tensor.rows * tensor.columns;
    std::vector<std::byte> bytes(count * ElementBytes(tensor.dtype));
    const Tensor host = Tensor::RowMajor(bytes.data(), tensor.dtype, 1, count);
    for (int64_t i = 0; i < count; ++i) host.StoreBits(0, i, Element(tensor.dtype, values, count));
    UploadRows(backend_, bytes, tensor);
  }

  DeviceMatrix MatrixOf(Values values, int64_t rows, int64_t columns) {
    DeviceMatrix matrix(backend_, rows, columns);
    Fill(matrix.view().AsTensor(), values);
    return matrix;
  }

  DeviceMatrix AnyMatrix(int64_t rows, int64_t columns) {
    return MatrixOf(AnyValues(), rows, columns);
  }

  DeviceWeights AnyWeights(int64_t n, int64_t k) {
    DeviceWeights weights(backend_, OneOf({DType::kF32, DType::kBf16, DType::kF16}), n, k);
    Fill(weights.view(), AnyValues());
    return weights;
  }

  void Print(std::string_view what, const std::string& result) {
    out_ << "seed " << seed_ << ", " << what << ": " << result << '\n';
  }

  // The fingerprint is taken here, so that it does not rest on the back end's.
  void Print(std::string_view what, const DeviceMatrix& matrix) {
    uint64_t sum = 0;
    int64_t index = 0;
    for (const float value : matrix.Download()) sum += FingerprintTerm(index++, value);
    Print(what, Cat(matrix.view().rows, 'x', matrix.view().columns, ' ', sum));
  }

  Backend& backend_;
  std::ostream& out_;
  uint64_t seed_;
  uint64_t counter_;
};

}  // namespace

void PrintOperations(Backend& backend, std::ostream& out) {
  constexpr uint64_t kTrials = 80;
  for (uint64_t seed = 0; seed < kTrials; ++seed) {
    Trial trial(backend, out, seed);
    trial.Product("ordered");
    trial.Product("integer");
    trial.Product("block");
    trial.Rows();
    trial.Weights();
    trial.Attention();
  }
}

}  // namespace reprofarm
