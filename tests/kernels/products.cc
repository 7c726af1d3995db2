#include "tests/kernels/products.h"

#include <algorithm>

#include "kernels/multiplier.h"

namespace reprofarm {

Operands MakeOperands(Random& random, int64_t m, int64_t n, int64_t k) {
  const DType dtype = random.OneOf({DType::kF32, DType::kBf16, DType::kF16});
  const Values x_values = random.AnyValues();
  return {.m = m,
          .n = n,
          .k = k,
          .dtype = dtype,
          .x = random.Floats(m * k, x_values),
          .w = random.Elements(dtype, n * k, random.AnyValues()),
          .bias = random.Floats(random.Between(0, 1) * n, x_values)};
}

Operands WithEpilogue(Random& random, Operands operands, const Elementwise& then) {
  operands.then = then;
  if (operands.n % then.Arity() != 0) operands.then.kind = Elementwise::Kind::kAdd;
  operands.out_before = random.Floats((operands.m + 2) * operands.n / operands.then.Arity());
  operands.y_is_scratch = random.Between(0, 1) == 0;
  return operands;
}

Operands RaggedOperands(uint64_t seed) {
  Random random(seed);
  const auto m = random.OneOf<int64_t>({1, 2, 3, 5, 8, 9, 17, 33, 49, 64, 65, 255, 256, 257});
  const int64_t n = random.Between(1, m > 65 ? 140 : 300);
  const int64_t k = (128 * random.Between(0, 4)) + random.OneOf({-4, -1, 0, 0, 1, 4, 37, 64});
  const Operands operands = MakeOperands(random, m, seed % 3 == 0 ? RoundUp(n, 4) : n, std::abs(k));
  return seed % 2 == 0 ? operands : WithEpilogue(random, operands, random.AnyElementwise());
}

Operands DotOperands(const std::vector<float>& x, const std::vector<float>& w) {
  const auto bytes = std::as_bytes(std::span(w));
  return {.m = 1,
          .n = 1,
          .k = std::ssize(x),
          .dtype = DType::kF32,
          .x = x,
          .w = {bytes.begin(), bytes.end()}};
}

std::vector<float> Multiply(Backend& backend, const Operands& operands, std::string_view arithmetic,
                            const SelfCheck& check) {
  const std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend, arithmetic);
  DeviceMatrix x(backend, operands.m, operands.k);
  x.Upload(operands.x);
  DeviceWeights stored(backend, operands.dtype, operands.n, operands.k);
  UploadRows(backend, operands.w, stored.view());
  const DeviceWeights w = multiplier->Prepare(std::move(stored));
  const DeviceArray<std::byte> scratch(backend, multiplier->ScratchBytes(w.view(), operands.m));
  const DeviceArray<float> bias(backend, operands.bias);
  const DeviceMatrix y(backend, operands.m + 2, operands.n);
  DeviceMatrix out(backend, operands.m + 2, operands.n / operands.then.Arity());
  out.Upload(operands.out_before);
  Elementwise then = operands.then;
  then.out = out.view().Rows(1, operands.m);
  multiplier->Multiply({.x = x.view(),
                        .w = w.view(),
                        .bias = operands.bias.empty() ? nullptr : bias.data(),
                        .y = y.view().Rows(1, operands.m),
                        .then = then,
                        .y_is_scratch = operands.y_is_scratch,
                        .check = check},
                       scratch.data());
  std::vector<float> results = operands.y_is_scratch ? std::vector<float>() : y.Download();
  if (then.kind != Elementwise::Kind::kNone)
    std::ranges::copy(out.Download(), std::back_inserter(results));
  return results;
}

}  // namespace reprofarm
