// Times causal attention with the heads of Llama-3.1-8B on cuda:0, as JSON. The times leave out the
// rounding of keys and values into the cache. bf16_floor.py times the same work in PyTorch.
//
//   attention_bench ARITHMETIC TOKENS
#include <algorithm>
#include <exception>
#include <iostream>
#include <string>

#include "kernels/devices.h"
#include "kernels/operation_runner.h"

namespace reprofarm {
namespace {

void Run(const std::string& arithmetic, int64_t tokens) {
  constexpr Heads kHeads = {.queries = 32, .keys = 8, .size = 128};
  constexpr int kReplays = 9;
  const std::unique_ptr<Backend> backend = OpenBackend("cuda:0");
  OperationRunner runner(*backend, arithmetic);
  const Matrix qkv = runner.NewMatrix(tokens, kHeads.QkvColumns());
  backend->Generate(Generator::For(/*seed=*/1, /*stream=*/0, /*exponent=*/1), qkv.AsTensor());
  AttentionInput input = runner.NewSequence(kHeads, qkv);
  input.scoring.scale = 1 / Sqrt(kHeads.size);
  runner.Run(HeadPreparation{input, {}});
  const Attention attention{input, runner.NewMatrix(tokens, kHeads.queries * kHeads.size)};
  std::vector<double> times = backend->TimeReplays([&] { runner.Run(attention); }, kReplays);
  std::ranges::sort(times);
  std::cout << R"({"microseconds": )" << times[kReplays / 2] << "}\n";
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw reprofarm::BadInput("usage: attention_bench ARITHMETIC TOKENS");
    reprofarm::Run(argv[1], std::stoll(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
