// The multipliers of our own arithmetics, which call the back end's kernels.
#include "kernels/math/integer.h"
#include "kernels/multiplier.h"

namespace reprofarm {
namespace {

class OrderedMultiplier : public Multiplier {
 public:
  using Multiplier::Multiplier;

  std::string Library() const override { return ""; }
  void PrepareInto(const Tensor& stored, const Tensor& prepared) override {
    backend().Repack(stored, prepared);
  }
  bool PreparesInPlace() const override { return true; }
  Tensor PreparedShape(const Tensor& stored) const override { return stored; }
  int64_t ScratchBytes(const Tensor& /*prepared*/, int64_t /*rows*/) const override { return 0; }
  void Multiply(const Product& product, void* /*scratch*/) override { backend().Gemm(product); }
};

class IntegerMultiplier final : public Multiplier {
 public:
  using Multiplier::Multiplier;

  std::string Library() const override { return ""; }
  bool ChecksItself() const override { return true; }

  void PrepareInto(const Tensor& stored, const Tensor& prepared) override {
    backend().RoundWeights(stored, prepared);
  }

  bool PreparesInPlace() const override { return false; }

  Tensor PreparedShape(const Tensor& stored) const override {
    if (stored.columns > kMaxIntegerDepth) {
      throw BadInput("K is ", stored.columns, ", and integer arithmetic takes at most ",
                     kMaxIntegerDepth, "; use ordered");
    }
    return WeightShape(backend(), DType::kFixed16, stored.rows, stored.columns);
  }

  int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const override {
    return backend().IntegerScratchBytes(rows, prepared.columns);
  }

  void Multiply(const Product& product, void* scratch) override {
    backend().IntegerGemm(product, scratch);
  }
};

class BlockMultiplier final : public Multiplier {
 public:
  using Multiplier::Multiplier;

  std::string Library() const override { return ""; }
  bool TakesRoundedX() const override { return true; }

  void PrepareInto(const Tensor& stored, const Tensor& prepared) override {
    backend().RoundBlockWeights(stored, prepared);
  }

  bool PreparesInPlace() const override { return false; }

  Tensor PreparedShape(const Tensor& stored) const override {
    return backend().BlockWeightShape(stored.rows, stored.columns);
  }

  int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const override {
    return backend().BlockScratchBytes(rows, prepared.columns);
  }

  void Multiply(const Product& product, void* scratch) override {
    backend().BlockGemm(product, scratch);
  }
};

// Like `ordered`, it keeps the weights as they are stored. Each product rounds them anew.
class TensorMultiplier final : public OrderedMultiplier {
 public:
  TensorMultiplier(Backend& backend, TensorCores& cores, TensorType type)
      : OrderedMultiplier(backend), cores_(cores), type_(type) {}

  bool RoutesOnDevice() const override { return false; }

  int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const override {
    return cores_.ScratchBytes(type_, rows, prepared);
  }

  void Multiply(const Product& product, void* scratch) override {
    cores_.Multiply(type_, product, scratch);
    backend().Apply(product.y, product.then);
  }

 private:
  TensorCores& cores_;
  TensorType type_;
};

}  // namespace

std::unique_ptr<Multiplier> OpenTensorMultiplier(Backend& backend, TensorType type) {
  TensorCores* cores = backend.tensor_cores();
  if (cores == nullptr) {
    throw Error(ErrorKind::kNotFound, backend.info().id,
                " has no tensor cores; use a GPU, or name ",
                "an architecture with --emulate, such as sm_90");
  }
  cores->Require(type);
  return std::make_unique<TensorMultiplier>(backend, *cores, type);
}

std::unique_ptr<Multiplier> OpenBlockMultiplier(Backend& backend) {
  return std::make_unique<BlockMultiplier>(backend);
}

std::unique_ptr<Multiplier> OpenOrderedMultiplier(Backend& backend) {
  return std::make_unique<OrderedMultiplier>(backend);
}

std::unique_ptr<Multiplier> OpenIntegerMultiplier(Backend& backend) {
  return std::make_unique<IntegerMultiplier>(backend);
}

}  // namespace reprofarm
