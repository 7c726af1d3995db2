#include "agent/programs/output_files.h"

#include <algorithm>

#include "agent/programs/npy.h"
#include "agent/workloads/nan.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "model/checkpoint/safetensors.h"
#include "proto/outputs.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxOutputs = 20'000;

// Returns a file's tensors, or the whole file as one of U8. `name` is its path inside the folder.
std::vector<StoredTensor> TensorsOf(const Path& path, const std::string& name) {
  std::vector<StoredTensor> tensors;
  if (path.extension() == ".safetensors") {
    const SafetensorsFile file(path);
    for (const auto& [key, tensor] : file.tensors()) {
      tensors.emplace_back(tensor).name = Cat(name, ':', key);
    }
    return tensors;
  }
  const InputFile file(path);
  const std::optional<StoredTensor> array =
      path.extension() == ".npy" ? ReadNpy(file) : std::nullopt;
  tensors.push_back(
      array.value_or(StoredTensor{.type = "U8", .shape = {file.size()}, .bytes = file.size()}));
  tensors.back().name.insert(0, name);
  return tensors;
}

OutputSlice SliceOf(const StoredTensor& tensor, const Path& file) {
  OutputSlice slice{.file = file, .offset = tensor.offset, .bytes = tensor.bytes};
  slice.output.set_name(Printable(tensor.name));
  slice.output.set_type(tensor.type);
  slice.output.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (slice.output.name().size() > kMaxOutputNameBytes / 2) {
    throw BadInput(Printable(tensor.name, 60), " has a name of more than ", kMaxOutputNameBytes / 2,
                   " bytes");
  }
  return slice;
}

}  // namespace

std::vector<OutputSlice> ListOutputs(const Path& folder) {
  if (!fs::is_directory(fs::symlink_status(folder))) throw BadInput("its folder is gone");
  std::vector<OutputSlice> slices;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder).string();
    const fs::file_status status = entry.symlink_status();
    if (fs::is_directory(status)) continue;
    if (!fs::is_regular_file(status) || entry.hard_link_count() > 1) {
      throw BadInput(name, " is a link or a special file; write plain files");
    }
    for (const StoredTensor& tensor : TensorsOf(entry.path(), name)) {
      slices.push_back(SliceOf(tensor, entry.path()));
    }
    if (slices.size() > kMaxOutputs) throw BadInput("there are more than ", kMaxOutputs);
  }
  if (std::ranges::all_of(slices, [](const OutputSlice& slice) { return slice.bytes == 0; })) {
    throw BadInput("it wrote nothing into $REPROFARM_OUTPUT");
  }
  const auto name_of = [](const OutputSlice& slice) -> const std::string& {
    return slice.output.name();
  };
  std::ranges::sort(slices, {}, name_of);
  if (const auto twin = std::ranges::adjacent_find(slices, {}, name_of); twin != slices.end()) {
    throw BadInput("two are named ", name_of(*twin));
  }
  return slices;
}

bool HoldsNan(const OutputSlice& slice, const Progress& progress) {
  constexpr int64_t kStepBytes = 4 << 20;
  StoredNumbers numbers{.type = slice.output.type(), .offset = slice.offset};
  if (slice.file.extension() == ".npy" && slice.offset == 0) {
    numbers = FindOtherNpyFloats(InputFile(slice.file)).value_or(numbers);
  }
  if (!CanHoldNan(numbers.type)) return false;
  const InputFile file(slice.file);
  const int64_t end = slice.offset + slice.bytes;
  for (int64_t at = numbers.offset; at < end; at += kStepBytes) {
    progress("checking an output", at - slice.offset, slice.bytes);
    const std::string bytes = file.Read(at, std::min(kStepBytes, end - at));
    if (HoldsNan(numbers.type, bytes, numbers.is_big_endian)) return true;
  }
  return false;
}

}  // namespace reprofarm
