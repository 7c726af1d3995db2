// Runs the operations of a pass one after another, numbers them, and shows them to a tracer.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/trace.h"
#include "model/engine/workspace.h"

namespace reprofarm {

// The input of a product. If it is rounded, its floats may be unwritten: it lies in the
// multiplier's scratch memory, until anything else is rounded.
struct ProductInput {
  Matrix x;
  bool is_rounded = false;
};

// The names in a trace of a product and of the operation that follows it.
struct ProductNames {
  std::string_view product;
  std::string_view then;
};

// The constructor's arguments must outlive the runner.
class PassRunner {
 public:
  PassRunner(DeviceModel& model, const Workspace& space, const Tracer& tracer, bool is_step);

  // No operation's ordinal reaches this; a traced pass throws if one would.
  static int64_t OrdinalBound(const ModelConfig& config);

  // The operations that follow have a row for each of these tokens, and use these weights.
  void SetTokens(std::span<const TokenId> ids) { ids_ = ids; }
  void Enter(int64_t layer, const Weights& weights);

  const ModelConfig& config() const { return model_.config(); }
  const Workspace& space() const { return space_; }
  const Weights& weights() const { return *weights_; }
  const Weights& outer_weights() const { return model_.outer(); }
  int64_t layer() const { return layer_; }
  bool is_step() const { return is_step_; }
  bool is_traced() const { return bool{tracer_}; }
  // Where an operation that feeds a product may leave its output, rounded. A tracer must see those
  // outputs, so this is null if there is one.
  void* rounded() const { return rounded_; }

  // Views an array of the workspace with a row for each token.
  Matrix Rows(float* array, int64_t columns) const { return {array, std::ssize(ids_), columns}; }
  Matrix HiddenRows(float* array) const { return Rows(array, config().hidden); }

  // Do runs an operation and shows it to the tracer. Run only runs it.
  void Do(std::string_view name, const Operation& operation);
  void Run(const Operation& operation) const;

  // Scales in place. A factor of 1 is no operation.
  void Scale(std::string_view name, const Matrix& matrix, float factor);
  void Add(std::string_view name, const Matrix& y, const Matrix& to);
  void Normalize(std::string_view name, const Matrix& x, Part part, const Matrix& out);
  // Returns x normalised for a product, or x itself if the weights lack that norm.
  ProductInput NormalizeInput(std::string_view name, const Matrix& x, Part part);

  // If `then` is an activation, it returns that operation's output as the next product's input.
  ProductInput Project(ProductNames names, const ProductInput& x, Part part, const Matrix& y,
                       const Elementwise& then = {});
  // Adds the projection of `x` to the residual stream, after its norm and scale if it has them.
  void AddBranch(ProductNames names, const ProductInput& x, Part part, Part norm);

 private:
  void Show(const TraceHook& hook, std::string_view name, const Operation& operation) const;
  Norm NormOf(Part part) const;

  DeviceModel& model_;
  const Workspace& space_;
  const Tracer& tracer_;
  bool is_step_;
  void* rounded_;
  std::span<const TokenId> ids_;
  const Weights* weights_;
  int64_t layer_ = TracePoint::kOutsideLayers;
  int64_t ordinal_ = 0;
};

}  // namespace reprofarm
