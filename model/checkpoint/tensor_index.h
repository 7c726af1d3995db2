// The decoder's tensors in a set of safetensors files, under the names that TensorSpec uses.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "model/checkpoint/safetensors.h"
#include "model/config/tensors.h"

namespace reprofarm {

// Refers to a tensor of an open file, which must outlive it.
struct FileTensor {
  const SafetensorsFile* file = nullptr;
  const StoredTensor* stored = nullptr;

  Error Bad(const auto&... parts) const {
    return BadInput(file->file().path().string(), ": tensor \"", stored->name, "\" ", parts...);
  }
  // `source` names what calls for the shape.
  void ExpectShape(const Shape& shape, std::string_view source = "config.json") const;
  // Reads `count` bytes, from byte `first` of the tensor on.
  std::string Read(int64_t first, int64_t count) const;
};

// Translates the names that tools give to tensors into those of a text model with a head.
class DecoderNames {
 public:
  explicit DecoderNames(const ModelConfig& config);

  // Call this with every name of a checkpoint first, as they show how it nests the decoder.
  void Observe(std::string_view name);
  // Returns nothing for a tensor outside the decoder, such as one of a vision tower.
  std::optional<std::string> Translate(std::string_view name) const;

 private:
  std::string prefix_;
  std::set<std::string, std::less<>> modules_;  // Those directly below the prefix.
  bool has_prefix_ = false;
  bool has_wrapper_ = false;
};

// Remembers which tensors were taken, so that none of the decoder's is ignored in silence.
class TensorIndex {
 public:
  // `listing` is the file to blame for a missing tensor.
  explicit TensorIndex(Path listing) : listing_(std::move(listing)) {}

  // Throws if the name is there already.
  void Add(const std::string& name, const FileTensor& tensor);

  bool Has(const std::string& name) const { return entries_.contains(name); }
  bool HasAnyBelow(std::string_view module) const;
  std::optional<FileTensor> Find(const std::string& name) const;
  // A tensor may be taken several times. Take throws if it is missing, and says who calls for it.
  FileTensor Take(const std::string& name, std::string_view source = "config.json");
  std::optional<FileTensor> TakeIfAny(const std::string& name);
  Error Missing(const std::string& name, std::string_view source) const;
  // Throws for the first tensor that was never taken, with `complaint` after its name.
  void RefuseRest(std::string_view complaint) const;

 private:
  struct Entry {
    FileTensor tensor;
    bool is_taken = false;
  };

  Path listing_;
  std::map<std::string, Entry> entries_;
};

// Returns a tensor's name without its ".weight", if it has that ending.
std::string ModuleOf(std::string_view tensor);

}  // namespace reprofarm
