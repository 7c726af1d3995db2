// A multiplier computes one arithmetic's products on one back end.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/memory.h"

namespace reprofarm {

// A Multiplier must not outlive its back end. A "stored" tensor is a whole tensor, not a view of
// some rows, in the back end's WeightLayout.
class Multiplier {
 public:
  explicit Multiplier(Backend& backend) : backend_(backend) {}
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  virtual ~Multiplier() = default;

  // The vendor's library and its version, such as "cuBLAS 13.0.2". Empty if the bits are the same
  // on every device and for every batch size.
  virtual std::string Library() const = 0;
  // Whether Multiply performs a product's SelfCheck.
  virtual bool ChecksItself() const { return false; }
  // Whether the operation before a product may round its x; see Product::x_is_rounded.
  virtual bool TakesRoundedX() const { return false; }

  // Turns stored weights into those that Multiply takes.
  DeviceWeights Prepare(DeviceWeights stored);
  // Does so in memory that the caller has: `prepared` is zeroed, and has the PreparedShape.
  virtual void PrepareInto(const Tensor& stored, const Tensor& prepared) = 0;
  // Whether Prepare works without a second copy of the weights.
  virtual bool PreparesInPlace() const = 0;
  // The type, shape and layout of Prepare's result, without data.
  virtual Tensor PreparedShape(const Tensor& stored) const = 0;

  // The scratch memory that Multiply needs for `rows` rows of x.
  virtual int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const = 0;
  // Like Backend::Gemm, on prepared weights.
  virtual void Multiply(const Product& product, void* scratch) = 0;

  // These two are the same for experts. Unless RoutesOnDevice, the host reads the choices and has
  // each expert's rows multiplied in turn, so that work cannot be recorded.
  int64_t ExpertScratchBytes(const ExpertStack& prepared, int64_t choices) const;
  void MultiplyExperts(const ExpertProduct& product, void* scratch);
  virtual bool RoutesOnDevice() const {
    return backend_.grouped_products() != nullptr && Library().empty();
  }

  // For benchmarks: computes a product with no bias and no `then` by the multiplier's fastest path.
  // The memory of x and y holds elements of FastestActivationType().
  virtual void MultiplyFastest(const Product& product, void* scratch) {
    Multiply(product, scratch);
  }
  virtual DType FastestActivationType() const { return DType::kF32; }

 protected:
  Backend& backend() const { return backend_; }

 private:
  void MultiplyExpertsInTurn(const ExpertProduct& product, void* scratch);

  Backend& backend_;
};

// The multiplier of the arithmetic with this name. Throws ErrorKind::kNotFound, with the cause, if
// this device cannot compute it.
std::unique_ptr<Multiplier> OpenMultiplier(Backend& backend, std::string_view name);

// The multipliers that need no library, for the table of arithmetics.
std::unique_ptr<Multiplier> OpenOrderedMultiplier(Backend& backend);
std::unique_ptr<Multiplier> OpenIntegerMultiplier(Backend& backend);
std::unique_ptr<Multiplier> OpenBlockMultiplier(Backend& backend);
std::unique_ptr<Multiplier> OpenTensorMultiplier(Backend& backend, TensorType type);

}  // namespace reprofarm
