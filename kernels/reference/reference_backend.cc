#include "kernels/reference/reference_backend.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/error.h"
#include "kernels/float_environment.h"
#include "kernels/reference/host.h"
#include "kernels/reference/reference.h"

namespace reprofarm {

ReferenceBackend::ReferenceBackend(std::string_view name)
    : info_{.id = Cat("cpu:", name),
            .architecture = Cat(kHostInstructionSet, '-', name),
            .model = ProcessorName(),
            .is_gpu = false,
            .environment = {}} {}

Buffer ReferenceBackend::Allocate(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  // Linux grants more than it has and kills the process later, so ask first.
  constexpr int64_t kWorthAsking = int64_t{16} << 20;
  const bool may_fit = bytes < kWorthAsking || bytes <= AvailableMemoryBytes();
  Buffer buffer(may_fit ? std::aligned_alloc(kAlignment, RoundUp(bytes + 1, kAlignment)) : nullptr,
                std::free);
  if (buffer == nullptr) {
    throw Error(ErrorKind::kOutOfMemory, info_.id, " is out of memory: ", bytes,
                " more bytes are needed and ", AvailableMemoryBytes(), " are free");
  }
  return buffer;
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
}

void ReferenceBackend::Gather(const Tensor& table, const int32_t* indices, const Matrix& out) {
  reference::Gather(table, indices, out);
}

void ReferenceBackend::RmsNorm(const Matrix& x, const float* gain, float epsilon,
                               const Matrix& out) {
  ForEach(x.rows, [&](int64_t row) {
    reference::RmsNorm(x.Rows(row, 1), gain, epsilon, out.Rows(row, 1));
  });
}

void ReferenceBackend::Rope(const AttentionInput& input, const Rotation* table) {
  const DefaultFloatEnvironment environment;
  reference::Rope(input, table);
}

void ReferenceBackend::StoreKeysAndValues(const AttentionInput& input) {
  reference::StoreKeysAndValues(input);
}

void ReferenceBackend::Attend(const AttentionInput& input, const Matrix& out) {
  const int64_t heads = input.heads.queries;
  ForEach(out.rows * heads, [&](int64_t i) {
    reference::AttendHead(input, i / heads, i % heads, out.data + (i * input.heads.size));
  });
}

void ReferenceBackend::SwiGlu(const Matrix& gate_up, const Matrix& out) {
  ForEach(out.rows,
          [&](int64_t row) { reference::SwiGlu(gate_up.Rows(row, 1), out.Rows(row, 1)); });
}

void ReferenceBackend::Add(const Matrix& addend, const Matrix& sum) {
  const DefaultFloatEnvironment environment;
  reference::Add(addend, sum);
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
