// The multipliers of `ordered`, `integer` and `block`, which call the back end's own kernels.
#include "kernels/math/integer.h"
#include "kernels/multiplier.h"

namespace reprofarm {
namespace {

class OrderedMultiplier final : public Multiplier {
 public:
  explicit OrderedMultiplier(Backend& backend) : backend_(backend) {}

  std::string Library() const override { return ""; }
  DeviceWeights Prepare(DeviceWeights stored) override { return stored; }
  bool PreparesInPlace() const override { return true; }
  Tensor PreparedShape(const Tensor& stored) const override { return stored; }
  int64_t ScratchBytes(const Tensor& /*prepared*/, int64_t /*rows*/) const override { return 0; }
  void Multiply(const Product& product, void* /*scratch*/) override { backend_.Gemm(product); }

 private:
  Backend& backend_;
};

class IntegerMultiplier final : public Multiplier {
 public:
  explicit IntegerMultiplier(Backend& backend) : backend_(backend) {}

  std::string Library() const override { return ""; }
  bool ChecksItself() const override { return true; }

  DeviceWeights Prepare(DeviceWeights stored) override {
    DeviceWeights prepared(backend_, PreparedShape(stored.view()));
    backend_.RoundWeights(stored.view(), prepared.view());
    return prepared;
  }

  bool PreparesInPlace() const override { return false; }

  Tensor PreparedShape(const Tensor& stored) const override {
    if (stored.columns > kMaxIntegerDepth) {
      throw BadInput("K is ", stored.columns, ", and integer arithmetic takes at most ",
                     kMaxIntegerDepth, "; use ordered");
    }
    return WeightShape(backend_, DType::kFixed16, stored.rows, stored.columns);
  }

  int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const override {
    return backend_.IntegerScratchBytes(rows, prepared.columns);
  }

  void Multiply(const Product& product, void* scratch) override {
    backend_.IntegerGemm(product, scratch);
  }

 private:
  Backend& backend_;
};

class BlockMultiplier final : public Multiplier {
 public:
  explicit BlockMultiplier(Backend& backend) : backend_(backend) {}

  std::string Library() const override { return ""; }
  bool TakesRoundedX() const override { return true; }

  DeviceWeights Prepare(DeviceWeights stored) override {
    DeviceWeights prepared(backend_, PreparedShape(stored.view()));
    backend_.RoundBlockWeights(stored.view(), prepared.view());
    return prepared;
  }

  bool PreparesInPlace() const override { return false; }

  Tensor PreparedShape(const Tensor& stored) const override {
    return backend_.BlockWeightShape(stored.rows, stored.columns);
  }

  int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const override {
    return backend_.BlockScratchBytes(rows, prepared.columns);
  }

  void Multiply(const Product& product, void* scratch) override {
    backend_.BlockGemm(product, scratch);
  }

 private:
  Backend& backend_;
};

}  // namespace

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
