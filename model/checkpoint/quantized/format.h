// The formats of quantised weights, which are decoded on the host while they load.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "model/checkpoint/row_reader.h"

namespace reprofarm {

// One format, with the settings of one checkpoint. A failure throws ErrorKind::kBadInput.
class WeightFormat {
 public:
  WeightFormat() = default;
  WeightFormat(const WeightFormat&) = delete;
  WeightFormat& operator=(const WeightFormat&) = delete;
  virtual ~WeightFormat() = default;

  // Returns every setting that can change a weight, for content hashes. Its wording never changes.
  virtual std::string CanonicalText() const = 0;
  // Takes the tensors that stand for `storage`, and checks their types and shapes. Returns null if
  // the checkpoint does not hold it in this format, as a module may be left unquantised.
  virtual std::unique_ptr<RowReader> Open(const Storage& storage, TensorIndex& index) const = 0;
};

// Reads config.json and hf_quant_config.json. Returns null if they describe no quantisation.
std::unique_ptr<WeightFormat> ReadWeightFormat(const Path& folder);

// Whether a tensor of a quantised checkpoint serves only to quantise activations or the KV cache.
bool IsActivationTensor(std::string_view name);

// Each of these takes a `quantization_config`.
std::unique_ptr<WeightFormat> ReadFp8Format(const JsonValue& json);
std::unique_ptr<WeightFormat> ReadCompressedTensorsFormat(const JsonValue& json);
std::unique_ptr<WeightFormat> ReadModelOptFormat(const JsonValue& json);
std::unique_ptr<WeightFormat> ReadAwqFormat(const JsonValue& json);
std::unique_ptr<WeightFormat> ReadGptqFormat(const JsonValue& json);
std::unique_ptr<WeightFormat> ReadMxfp4Format(const JsonValue& json);

}  // namespace reprofarm
