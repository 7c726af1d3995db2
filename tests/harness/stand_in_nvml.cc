// Stands in for NVML. It answers from the file that STAND_IN_NVML names, whose lines are these:
//
//   device UUID USED_MIB     A card, or a slice of the card before it if the UUID starts with MIG.
//   LIST PID MIB             A process of the last device. LIST is compute, mps or graphics.
//   numa 0 0                 The last device's memory is a NUMA node.
//   xid 0 NUMBER             An Xid event, which is given out once.
//   pending 0 0, failed 0 0  The last device has such a row remap.
//
// A card's PCI address is its UUID. If this library is preloaded, it also replaces each worker with
// the script that STAND_IN_WORKER names, and prints CUDA_VISIBLE_DEVICES when a process exits.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kInvalid = 2;
constexpr int kUnsupported = 3;
constexpr int kNotFound = 6;
constexpr int kTimeout = 10;
constexpr int kWrongVersion = 25;
constexpr int kMostLines = 64;

// A device's handle is its line. An empty line ends them.
struct Line {
  char kind[16];
  char name[64];
  long mebibytes;

  bool Is(const char* word) const { return std::strcmp(kind, word) == 0; }
  bool IsSlice() const { return Is("device") && std::strncmp(name, "MIG-", 4) == 0; }
  bool IsCard() const { return Is("device") && !IsSlice(); }
  bool IsEnd() const { return Is(""); }
};
Line lines[kMostLines + 1];

struct Process {
  unsigned pid;
  int64_t bytes;
  unsigned instances[2];
};

struct Event {
  const void* device;
  uint64_t type, data;
  unsigned instances[2];
};
uint64_t registered_events = 0;

struct Memory {
  unsigned version;
  int64_t total, reserved, free, used;
};

int List(const char* kind, const Line* device, unsigned* count, Process* processes) {
  *count = 0;
  for (const Line* line = device + 1; !line->IsEnd() && !line->Is("device"); ++line) {
    if (!line->Is(kind)) continue;
    const auto pid = static_cast<unsigned>(std::strtol(line->name, nullptr, 10));
    const int64_t bytes = line->mebibytes < 0 ? -1 : line->mebibytes << 20;
    if (processes != nullptr) processes[*count] = {.pid = pid, .bytes = bytes};
    ++*count;
  }
  return 0;
}

__attribute__((constructor)) void ReplaceWorker(int count, char** arguments) {
  const char* script = std::getenv("STAND_IN_WORKER");
  if (script != nullptr && count > 1 && std::strcmp(arguments[1], "worker") == 0) {
    unsetenv("LD_PRELOAD");
    execv(script, arguments);
  }
}

__attribute__((destructor)) void PrintVisibleDevices() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr) std::fprintf(stderr, "visible: %s\n", visible);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the library's own names.
extern "C" {

int nvmlInit_v2() {
  const char* path = std::getenv("STAND_IN_NVML");
  FILE* file = path == nullptr ? nullptr : std::fopen(path, "r");
  if (file == nullptr) return kNotFound;
  Line* line = lines;
  char number[24];
  while (line < lines + kMostLines &&
         std::fscanf(file, "%15s %63s %23s", line->kind, line->name, number) == 3) {
    line++->mebibytes = std::strtoll(number, nullptr, 10);
  }
  *line = {};
  return std::fclose(file);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 0;
  for (const Line* line = lines; !line->IsEnd(); ++line) *count += line->IsCard() ? 1 : 0;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Line** device) {
  for (*device = lines; !(*device)->IsEnd(); ++*device) {
    if ((*device)->IsCard() && index-- == 0) return 0;
  }
  return kInvalid;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const Line** device) {
  for (const Line* line = lines; !line->IsEnd(); ++line) {
    if (std::strcmp(line->name, uuid) != 0) continue;
    *device = line;
    return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, const Line** device) {
  return nvmlDeviceGetHandleByUUID(address, device);
}

int nvmlDeviceGetUUID(const Line* device, char* text, unsigned size) {
  std::snprintf(text, size, "%s", device->name);
  return 0;
}

// Real slices leave gaps among their places, and these take every other one.
int nvmlDeviceGetMigDeviceHandleByIndex(const Line* card, unsigned place, const Line** slice) {
  if (place % 2 == 1) return kNotFound;
  place /= 2;
  for (*slice = card + 1; !(*slice)->IsEnd() && !(*slice)->IsCard(); ++*slice) {
    if ((*slice)->IsSlice() && place-- == 0) return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetMigMode(const Line* card, unsigned* mode, unsigned* pending) {
  const Line* slice = nullptr;
  *mode = *pending = nvmlDeviceGetMigDeviceHandleByIndex(card, 0, &slice) == 0 ? 1 : 0;
  return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(const Line* /*card*/, unsigned* count) {
  *count = 7;
  return 0;
}

int nvmlDeviceGetMemoryInfo_v2(const Line* device, Memory* memory) {
  if (memory->version != (40 | 2 << 24)) return kWrongVersion;
  memory->used = device->mebibytes << 20;
  return 0;
}

int nvmlDeviceGetNumaNodeId(const Line* card, unsigned* node) {
  List("numa", card, node, nullptr);
  return *node > 0 ? 0 : kUnsupported;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const Line* device, unsigned* count, Process* list) {
  return List("compute", device, count, list);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(const Line* device, unsigned* count, Process* list) {
  return List("mps", device, count, list);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(const Line* device, unsigned* count, Process* list) {
  return List("graphics", device, count, list);
}

int nvmlEventSetCreate(void** set) {
  *set = &registered_events;
  return 0;
}

int nvmlDeviceRegisterEvents(const Line* /*card*/, uint64_t types, uint64_t* set) {
  *set = types;
  return 0;
}

int nvmlEventSetWait_v2(const uint64_t* set, Event* event, unsigned /*milliseconds*/) {
  constexpr uint64_t kXidEvents = 8;
  for (Line* line = lines; (*set & kXidEvents) != 0 && !line->IsEnd(); ++line) {
    if (!line->Is("xid")) continue;
    *event = {.type = kXidEvents, .data = static_cast<uint64_t>(line->mebibytes)};
    line->kind[0] = '-';
    return 0;
  }
  return kTimeout;
}

int nvmlDeviceGetRemappedRows(const Line* card, unsigned* /*corrected*/, unsigned* /*uncorrected*/,
                              unsigned* is_pending, unsigned* has_failed) {
  return List("pending", card, is_pending, nullptr) + List("failed", card, has_failed, nullptr);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
