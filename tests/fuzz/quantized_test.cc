// Holds each format to what its own library decodes, as tests/fixtures/make_quantized.py recorded
// it.
#include <numeric>

#include "tests/fuzz/quantized_sample.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

std::vector<float> RowsOf(const RowReader& reader, int64_t first, int64_t count, int64_t columns) {
  std::vector<float> values(count * columns);
  reader.ReadFloats(first, {.data = values.data(), .rows = count, .columns = columns});
  return values;
}

void ExpectDecodes(const Path& path, const Path& scratch) {
  const SafetensorsFile file(path);
  const QuantizedSample sample(file, scratch);
  const std::vector<float> expected = file.ReadFloats(file.Get("expected"));
  const int64_t columns = file.Get("expected").shape.back();
  const int64_t rows = std::ssize(expected) / columns;
  // A piece may start and end anywhere in a block, a word or a stack.
  for (const int64_t step : {rows, int64_t{1}, int64_t{7}}) {
    for (int64_t first = 0; first < rows; first += step) {
      const int64_t count = std::min(step, rows - first);
      const auto start = expected.begin() + (first * columns);
      ASSERT_EQ(RowsOf(*sample.reader, first, count, columns),
                std::vector(start, start + (count * columns)))
          << count << " rows from " << first;
    }
  }
  const bool is_mxfp4 = path.filename().string().find("mxfp4") != std::string::npos;
  EXPECT_EQ(sample.reader->type(), is_mxfp4 ? DType::kBf16 : DType::kF32);
  if (!is_mxfp4) return;
  for (const float value : expected) ASSERT_EQ(WidenBf16(NarrowToBf16(value)), value);
}

TEST(QuantizedWeights, EqualTheirLibrarysDecodingInEveryElement) {
  const TemporaryFolder scratch;
  int files = 0;
  const Path folder = Path(REPROFARM_ROOT) / "tests/data/quantized";
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(entry.path());
    EXPECT_NO_THROW(ExpectDecodes(entry.path(), scratch.path()));
    ++files;
  }
  EXPECT_GE(files, 33);
}

TEST(PlainRows, AreCountedThroughAStackOfTransposedMatrices) {
  const TemporaryFolder folder;
  std::vector<float> values(12);
  std::iota(values.begin(), values.end(), 0.0F);
  WriteSafetensors(folder.path() / "stack", "w", {2, 2, 3}, values);
  const SafetensorsFile file(folder.path() / "stack");
  const FileTensor stack{.file = &file, .stored = &file.Get("w")};
  EXPECT_THAT(RowsOf(*ReadPlainRows(stack, /*is_transposed=*/true), 1, 4, 2),
              testing::ElementsAre(1, 4, 2, 5, 6, 9, 7, 10));
  EXPECT_THAT(RowsOf(*ReadPlainRows(stack, /*is_transposed=*/false), 1, 2, 3),
              testing::ElementsAre(3, 4, 5, 6, 7, 8));
}

}  // namespace
}  // namespace reprofarm
