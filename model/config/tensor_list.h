// Builds the list of tensors for modules that share a name prefix.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/config/tensors.h"

namespace reprofarm {

class TensorList {
 public:
  TensorList(const Family& family, std::string prefix)
      : family_(family), prefix_(std::move(prefix)) {}

  std::string Name(const auto&... parts) const { return Cat(prefix_, parts...); }

  TensorSpec& AddMatrix(Part part, int64_t rows, int64_t columns, std::vector<Storage> storage) {
    return specs_.emplace_back(TensorSpec{.storage = std::move(storage),
                                          .part = part,
                                          .is_matrix = true,
                                          .rows = rows,
                                          .columns = columns});
  }

  TensorSpec& AddVector(Part part, int64_t size, Storage storage, bool is_bias = false) {
    return specs_.emplace_back(TensorSpec{
        .storage = {std::move(storage)}, .part = part, .is_bias = is_bias, .columns = size});
  }

  void AddValues(Part part, std::string_view name, int64_t size) {
    AddVector(part, size, {Name(name), {size}});
  }

  void AddTable(Part part, std::string_view module, int64_t rows, int64_t columns) {
    AddRows(part, module, {0, rows, rows}, columns);
  }

  // Some consecutive rows among all those of a stored matrix.
  struct RowRange {
    int64_t first;
    int64_t count;
    int64_t all;
  };

  TensorSpec& AddRows(Part part, std::string_view module, RowRange rows, int64_t columns) {
    return AddMatrix(
        part, rows.count, columns,
        {{.name = Name(module, ".weight"), .shape = {rows.all, columns}, .first_row = rows.first}});
  }

  void AddLinear(Part part, std::string_view module, int64_t n, int64_t k, bool has_bias = false) {
    AddTable(part, module, n, k);
    if (family_.has_gpt2_names) specs_.back().storage = {{Name(module, ".weight"), {k, n}, true}};
    if (has_bias) AddBias(part, module, n);
  }

  // Adds nothing for a module with no name.
  void AddNorm(Part part, std::string_view module, int64_t size) {
    if (module.empty()) return;
    AddValues(part, Cat(module, ".weight"), size);
    if (family_.uses_layer_norm) AddBias(part, module, size);
  }

  std::vector<TensorSpec> Take() { return std::move(specs_); }

 private:
  void AddBias(Part part, std::string_view module, int64_t size) {
    AddVector(part, size, {Name(module, ".bias"), {size}}, /*is_bias=*/true);
  }

  const Family& family_;
  std::string prefix_;
  std::vector<TensorSpec> specs_;
};

// Adds a layer's router and experts. It is defined in expert_tensors.cc.
void AddExperts(const ModelConfig& config, TensorList& list);

}  // namespace reprofarm
