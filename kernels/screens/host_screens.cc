#include "kernels/screens/host_screens.h"

#include <sched.h>

#include <thread>
#include <vector>

#include "kernels/screens/reference.h"

namespace reprofarm {
namespace {

// The numbers that Linux gives the cores which this process could use at the first call. Buffers
// are sized by their count, so it never changes.
const std::vector<int>& ScreenedCores() {
  static const std::vector<int> kCores = [] {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
      throw Error(ErrorKind::kNotFound, "the cores of this machine cannot be listed");
    std::vector<int> cores;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) cores.push_back(core);
    }
    return cores;
  }();
  return kCores;
}

// Returns the core that the calling thread then runs on, which is another if Linux refuses.
int MoveToCore(int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  return sched_setaffinity(0, sizeof(only), &only) == 0 ? core : sched_getcpu();
}

}  // namespace

int HostScreens::Multiprocessors() const { return static_cast<int>(ScreenedCores().size()); }

void HostScreens::Require(const Unit& unit) const {
  if (unit.kind == UnitKind::kTensor && emulated_) {
    RuleOf(*emulated_, unit.type);
  } else if (!unit.IsOnCpus()) {
    throw Error(ErrorKind::kNotFound, "the unit ", unit.name, " needs a GPU");
  }
}

void HostScreens::Launch(const Unit& unit, const ScreenLaunch& launch) {
  const TensorRule rule =
      unit.kind == UnitKind::kTensor && emulated_ ? RuleOf(*emulated_, unit.type) : TensorRule();
  std::vector<std::jthread> threads;
  threads.reserve(ScreenedCores().size());
  for (size_t i = 0; i < ScreenedCores().size(); ++i) {
    threads.emplace_back([&, i] {
      launch.sms[i] = MoveToCore(ScreenedCores()[i]);
      reference::Screen(
          unit, {.key = launch.key, .rule = rule, .fault = launch.fault, .sm = launch.sms[i]},
          {launch.words + (i * kScreenWords), kScreenWords});
    });
  }
}

void HostScreens::WritePattern(const PatternRun& run) {
  for (int64_t i = 0; i < run.count; ++i) run.words[i] = run.Expected(i);
}

void HostScreens::CheckPattern(const PatternRun& run, PatternTally* tally) {
  for (int64_t i = 0; i < run.count; ++i) {
    const uint64_t wrong_bits = run.words[i] ^ run.Expected(i);
    if (wrong_bits == 0) continue;
    if (tally->wrong < PatternTally::kMostKept)
      tally->kept[tally->wrong] = {.index = run.first + i, .wrong_bits = wrong_bits};
    ++tally->wrong;
  }
  tally->checked += run.count;
}

}  // namespace reprofarm
