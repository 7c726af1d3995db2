// Prints results that must be the same on every processor and CPU back end.
//
//   print_results DEVICE        a line for each seeded operation, and each step of the tiny models
//   print_results DEVICE FILE   the bytes of y, for a product in tests/data/vectors
#include <exception>
#include <iostream>
#include <optional>

#include "kernels/devices.h"
#include "model/checkpoint/safetensors.h"
#include "model/engine/generation.h"
#include "tests/cross/operations.h"

namespace reprofarm {
namespace {

// The longer prompt passes a block of keys and the models' sliding window, and the shorter one's
// steps go on beside it.
void PrintModel(Backend& backend, const std::string& name) {
  DeviceModel model(backend, OpenSeededModel(name, /*seed=*/1), "ordered");
  GenerationRequest request{.prompts = {Tokens(69), Tokens(3)}, .new_tokens = 5};
  uint64_t counter = 0;
  for (Tokens& prompt : request.prompts) {
    for (int32_t& token : prompt) {
      token = static_cast<int32_t>(Mix(counter++) % model.config().vocabulary);
    }
  }
  for (const GeneratedSequence& sequence : Generate(model, request).sequences) {
    for (size_t step = 0; step < sequence.tokens.size(); ++step) {
      std::cout << name << ", step " << step << ": token " << sequence.tokens[step] << ", logits "
                << sequence.fingerprints[step] << '\n';
    }
  }
}

void PrintProduct(Backend& backend, const SafetensorsFile& file) {
  const StoredTensor& stored_x = file.Get("x");
  const StoredTensor& stored_w = file.Get("w");
  DeviceMatrix x(backend, stored_x.shape.at(0), stored_x.shape.at(1));
  x.Upload(file.ReadFloats(stored_x));
  const DeviceWeights w(backend, file.FloatType(stored_w), stored_w.shape.at(0),
                        stored_w.shape.at(1));
  file.Upload(stored_w, backend, w.view());
  std::optional<DeviceArray<float>> bias;
  if (file.tensors().contains("bias")) bias.emplace(backend, file.ReadFloats(file.Get("bias")));
  const DeviceMatrix y(backend, x.view().rows, w.view().rows);
  backend.Gemm(
      {.x = x.view(), .w = w.view(), .bias = bias ? bias->data() : nullptr, .y = y.view()});
  const std::vector<float> values = y.Download();
  std::cout.write(reinterpret_cast<const char*>(values.data()), y.view().AsTensor().StoredBytes());
}

void Run(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.size() > 2) throw BadInput("give a DEVICE, and maybe a FILE");
  const std::unique_ptr<Backend> backend = OpenBackend(arguments[0]);
  backend->SetThreads(3);
  if (arguments.size() == 2) return PrintProduct(*backend, SafetensorsFile(arguments[1]));
  PrintOperations(*backend, std::cout);
  for (const char* shape : {"tiny", "tiny-gemma2", "tiny-gpt2", "tiny-qwen3", "tiny-gemma4",
                            "tiny-glm4", "tiny-gpt-oss", "tiny-qwen3.5-moe"}) {
    PrintModel(*backend, Cat("seeded:", shape));
  }
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) {
  try {
    reprofarm::Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "print_results: " << error.what() << '\n';
    return 1;
  }
  return std::cout.flush() ? 0 : 1;
}
