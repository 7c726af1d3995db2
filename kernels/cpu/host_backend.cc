#include "kernels/cpu/host_backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "kernels/cpu/host.h"

namespace reprofarm {

HostBackend::HostBackend(std::string_view name)
    : info_{.id = Cat("cpu:", name),
            .architecture = Cat(kHostInstructionSet, '-', name),
            .model = ProcessorName(),
            .is_gpu = false,
            .environment = {}} {}

void HostBackend::Emulate(std::string_view architecture) {
  const GpuGeneration& generation = GenerationNamed(architecture);
  emulator_.emplace(generation, std::bind_front(&HostBackend::ForEach, this));
  screens_ = HostScreens(generation);
  info_.environment["emulates"] = architecture;
}

DeviceMemory::RawMemory HostBackend::AllocateRaw(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  constexpr int64_t kHugePage = int64_t{2} << 20;
  // Linux overcommits and kills the process later, so check large requests first.
  constexpr int64_t kWorthAsking = int64_t{16} << 20;
  if (bytes >= kWorthAsking && bytes > ReadHostMemory().available) return {};
  const int64_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, RoundUp(bytes + 1, kAlignment)) != 0) return {};
  // Huge pages are faster to fault in and to stream. It does no harm if the kernel refuses.
  if (bytes >= kHugePage) madvise(data, bytes - (bytes % kHugePage), MADV_HUGEPAGE);
  return {.data = data, .free = std::free};
}

int64_t HostBackend::SpareBytes() const {
  const HostMemory memory = ReadHostMemory();
  return memory.available - std::min(memory.available / 2, memory.total / 8);
}

void HostBackend::Fill(void* device, int64_t bytes, uint8_t value) {
  std::fill_n(static_cast<uint8_t*>(device), bytes, value);
}

void HostBackend::Upload(std::span<const std::byte> host, void* device) {
  std::ranges::copy(host, static_cast<std::byte*>(device));
}

void HostBackend::Download(const void* device, std::span<std::byte> host) {
  std::copy_n(static_cast<const std::byte*>(device), host.size(), host.begin());
}

double HostBackend::Time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<double> HostBackend::TimeReplays(const std::function<void()>& work, int count) {
  std::vector<double> microseconds(count);
  for (double& one : microseconds) one = Time(work);
  return microseconds;
}

// The rows of a panel share cache lines, so they go to one thread.
void HostBackend::ForEachRow(const Tensor& tensor, const std::function<void(int64_t)>& work) {
  const int64_t panel = int64_t{1} << tensor.layout.panel_shift;
  ForEach(CeilDiv(tensor.rows, panel), [&](int64_t i) {
    for (int64_t row = i * panel; row < std::min((i + 1) * panel, tensor.rows); ++row) work(row);
  });
}

}  // namespace reprofarm
