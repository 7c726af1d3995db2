#include "kernels/operation.h"

namespace reprofarm {
namespace {

Matrix& Output(Operation& operation) {
  return std::visit(Overloaded{[](Product& it) -> Matrix& { return it.y; },
                               [](ExpertProduct& it) -> Matrix& { return it.y; },
                               [](Routing& it) -> Matrix& { return it.out.pairs; },
                               [](ElementwiseOperation& it) -> Matrix& { return it.operation.out; },
                               [](HeadPreparation& it) -> Matrix& { return it.input.qkv; },
                               [](auto& it) -> Matrix& { return it.out; }},
                    operation);
}

}  // namespace

Matrix OutputOf(Operation operation) { return Output(operation); }

Operation WithOutput(Operation operation, const Matrix& output) {
  Output(operation) = output;
  return operation;
}

void Perform(Backend& backend, const Arithmetic& arithmetic, Multiplier& multiplier,
             const Operation& operation, void* scratch) {
  const AttentionMethod& attention = arithmetic.attention;
  std::visit(
      Overloaded{[&](const Product& it) { multiplier.Multiply(it, scratch); },
                 [&](const Lookup& it) { backend.Gather(it.table, it.indices, it.out); },
                 [&](const Normalization& it) { backend.Normalize(it.x, it.norm, it.out); },
                 [&](const ElementwiseOperation& it) { backend.Apply(it.y, it.operation); },
                 [&](const HeadPreparation& it) { backend.PrepareHeads(it.input, it.steps); },
                 [&](const Attention& it) { (backend.*attention.attend)(it.input, it.out); },
                 [&](const Routing& it) { backend.Route(it); },
                 [&](const ExpertProduct& it) { multiplier.MultiplyExperts(it, scratch); },
                 [&](const ExpertSum& it) { backend.SumExperts(it); },
                 [&](const Convolution& it) { backend.Convolve(it); },
                 [&](const DeltaRule& it) { backend.ApplyDeltaRule(it); },
                 [&](const TokenDraw& it) {
                   const int32_t token = backend.Sample(it.logits, {&it.draw, 1}).front();
                   UploadArray(backend, {static_cast<float>(token)}, it.out.data);
                 }},
      operation);
}

}  // namespace reprofarm
