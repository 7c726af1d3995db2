// Opens a file in the form that tests/fixtures/make_quantized.py writes.
#pragma once

#include <fstream>

#include "model/checkpoint/quantized/format.h"

namespace reprofarm {

struct QuantizedSample {
  // Writes a config.json into `scratch`. Throws ErrorKind::kBadInput for a file of another form.
  QuantizedSample(const SafetensorsFile& file, const Path& scratch) {
    constexpr int64_t kLengthBytes = 8;
    const StoredTensor& expected = file.Get("expected");
    TensorIndex index(file.file().path());
    int64_t data_start = expected.offset;
    for (const auto& [name, tensor] : file.tensors()) {
      if (&tensor != &expected) index.Add(name, {.file = &file, .stored = &tensor});
      data_start = std::min(data_start, tensor.offset);
    }
    const JsonValue metadata =
        JsonValue::Parse(file.file().Read(kLengthBytes, data_start - kLengthBytes), "header")
            .Get("__metadata__");
    std::filesystem::remove(scratch / "config.json");
    std::ofstream(scratch / "config.json")
        << R"({"quantization_config": )" << metadata.Get("config").String() << '}';

    Storage storage{.name = metadata.Get("tensor").String(),
                    .shape = expected.shape,
                    .is_transposed = metadata.Find("transposed").has_value()};
    if (storage.shape.size() < 2 || expected.bytes == 0) throw BadInput("it has no matrix");
    if (storage.is_transposed) std::swap(storage.shape.back(), *(storage.shape.end() - 2));
    const std::unique_ptr<WeightFormat> format = ReadWeightFormat(scratch);
    if (format != nullptr) reader = format->Open(storage, index);
    if (reader == nullptr) throw BadInput("it has no quantised tensor");
    index.RefuseRest("is left over");
  }

  std::unique_ptr<RowReader> reader;
};

}  // namespace reprofarm
