#include "kernels/reference/reference_backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "kernels/float_environment.h"
#include "kernels/reference/host.h"
#include "kernels/reference/integer.h"
#include "kernels/reference/reference.h"

namespace reprofarm {

ReferenceBackend::ReferenceBackend(std::string_view name)
    : info_{.id = Cat("cpu:", name),
            .architecture = Cat(kHostInstructionSet, '-', name),
            .model = ProcessorName(),
            .is_gpu = false,
            .environment = {}} {}

Backend::RawMemory ReferenceBackend::AllocateRaw(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  constexpr int64_t kHugePage = int64_t{2} << 20;
  // Linux grants more than it has and kills the process later, so ask first.
  constexpr int64_t kWorthAsking = int64_t{16} << 20;
  if (bytes >= kWorthAsking && bytes > ReadHostMemory().available) return {};
  const int64_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, RoundUp(bytes + 1, kAlignment)) != 0) return {};
  // Huge pages are faster to fault in and to stream. The advice is free to be refused.
  if (bytes >= kHugePage) madvise(data, bytes - (bytes % kHugePage), MADV_HUGEPAGE);
  return {.data = data, .free = std::free};
}

int64_t ReferenceBackend::SpareBytes() const {
  const HostMemory memory = ReadHostMemory();
  return memory.available - std::min(memory.available / 2, memory.total / 8);
}

void ReferenceBackend::Fill(void* device, int64_t bytes, uint8_t value) {
  std::fill_n(static_cast<uint8_t*>(device), bytes, value);
}

void ReferenceBackend::Upload(std::span<const std::byte> host, void* device) {
  std::ranges::copy(host, static_cast<std::byte*>(device));
}

void ReferenceBackend::Download(const void* device, std::span<std::byte> host) {
  std::copy_n(static_cast<const std::byte*>(device), host.size(), host.begin());
}

Layout ReferenceBackend::WeightLayout(DType /*dtype*/, int64_t k) const {
  return {.padded_columns = k};
}

void ReferenceBackend::Repack(const Tensor& from, const Tensor& to) {
  ForEachRow(to, [&](int64_t row) { reference::RepackRow(from, to, row); });
}

void ReferenceBackend::Generate(const Generator& generator, const Tensor& out) {
  ForEachRow(out, [&](int64_t row) { reference::GenerateRow(generator, out, row); });
}

void ReferenceBackend::Gemm(const Product& product) {
  const DefaultFloatEnvironment environment;
  reference::Gemm(product);
  Apply(product.y, product.then);
}

void ReferenceBackend::RoundWeights(const Tensor& from, const Tensor& to) {
  constexpr int64_t kColumnsPerTask = 256;
  ForEachRow(to, [&](int64_t row) { reference::RoundWeightRow(from, to, row); });
  ForEach(CeilDiv(to.columns, kColumnsPerTask), [&](int64_t task) {
    const int64_t first = task * kColumnsPerTask;
    reference::SumWeightColumns(to, first, std::min(kColumnsPerTask, to.columns - first));
  });
}

void ReferenceBackend::IntegerGemm(const Product& product, void* /*scratch*/) {
  const DefaultFloatEnvironment environment;
  reference::IntegerGemm(product);
  Apply(product.y, product.then);
}

void ReferenceBackend::Gather(const Tensor& table, const int32_t* indices, const Matrix& out) {
  const DefaultFloatEnvironment environment;
  reference::Gather(table, indices, out);
}

void ReferenceBackend::Normalize(const Matrix& x, const Norm& norm, const Matrix& out) {
  ForEach(x.rows, [&](int64_t row) {
    reference::NormalizeRow({x.Row(row), x.Row(row + 1)}, norm, out.Row(row));
  });
}

void ReferenceBackend::Apply(const Matrix& y, const Elementwise& operation) {
  if (operation.kind == Elementwise::Kind::kNone) return;
  ForEach(operation.out.rows, [&](int64_t row) {
    reference::Apply(operation, y.Row(row % y.rows), operation.out.columns, operation.out.Row(row));
  });
}

void ReferenceBackend::PrepareHeads(const AttentionInput& input, const HeadSteps& steps) {
  ForEach(input.qkv.rows, [&](int64_t row) { reference::PrepareHeads(input, steps, row); });
}

void ReferenceBackend::Attend(const AttentionInput& input, const Matrix& out) {
  const int64_t heads = input.heads.queries;
  ForEach(out.rows * heads, [&](int64_t i) {
    reference::AttendHead(input, i / heads, i % heads, out.data + (i * input.heads.size));
  });
}

std::vector<int32_t> ReferenceBackend::Argmax(const Matrix& logits) {
  std::vector<int32_t> indices(logits.rows);
  ForEach(logits.rows, [&](int64_t row) {
    indices[row] = reference::Argmax({logits.Row(row), logits.Row(row + 1)});
  });
  return indices;
}

std::vector<uint64_t> ReferenceBackend::FingerprintRows(const Tensor& tensor) {
  std::vector<uint64_t> sums(tensor.rows);
  ForEachRow(tensor, [&](int64_t row) { sums[row] = reference::FingerprintRow(tensor, row); });
  return sums;
}

void ReferenceBackend::ReadThrough(const void* device, int64_t bytes) {
  const auto* words = static_cast<const uint64_t*>(device);
  const volatile uint64_t sum = std::reduce(words, words + (bytes / 8));
  static_cast<void>(sum);
}

// One chain, as in the reference's own sums.
int64_t ReferenceBackend::RepeatFmas() {
  constexpr int64_t kCount = int64_t{1} << 22;
  const std::vector<float> ones(kSegment, 1.0F);
  for (int64_t done = 0; done < kCount; done += kSegment) reference::Dot(ones, ones);
  return kCount;
}

double ReferenceBackend::Time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<double> ReferenceBackend::TimeReplays(const std::function<void()>& work, int count) {
  std::vector<double> microseconds(count);
  for (double& one : microseconds) one = Time(work);
  return microseconds;
}

void ReferenceBackend::ForEach(int64_t count, const std::function<void(int64_t)>& work) {
  const DefaultFloatEnvironment environment;
  for (int64_t i = 0; i < count; ++i) work(i);
}

// The rows of a panel share cache lines, so they go to one thread.
void ReferenceBackend::ForEachRow(const Tensor& tensor, const std::function<void(int64_t)>& work) {
  const int64_t panel = int64_t{1} << tensor.layout.panel_shift;
  ForEach(CeilDiv(tensor.rows, panel), [&](int64_t i) {
    for (int64_t row = i * panel; row < std::min((i + 1) * panel, tensor.rows); ++row) work(row);
  });
}

}  // namespace reprofarm
