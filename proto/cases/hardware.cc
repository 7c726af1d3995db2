// The tests of a device's own parts: a screen of one unit, and a sweep of memory.
#include "kernels/screens/screens.h"
#include "proto/cases/case.h"
#include "proto/locations.h"

namespace reprofarm {
namespace {

class HardwareCases : public CaseKind {
 public:
  int64_t OutputRows(const v1::Case& /*spec*/, int64_t /*sequence*/) const final { return 0; }
  bool IsUsersProgram() const final { return false; }
  bool GeneratesTokens() const final { return false; }
  bool HasTranscript(const v1::Case& /*spec*/) const final { return false; }
};

class ScreenCases final : public HardwareCases {
 public:
  std::string Identity(const v1::Case& spec) const override {
    return Cat("screen=", spec.screen().unit(), '/', spec.generator_version(),
               "\nseed=", spec.screen().seed(), '\n');
  }

  std::string Name(const v1::Case& spec) const override {
    return Cat("screen ", spec.screen().unit(), SeedText(spec.screen().seed()));
  }

  // It is that of one multiprocessor, since all work at once.
  double Cost(const v1::Case& spec, const v1::Variation& /*variation*/) const override {
    const Unit* unit = FindUnit(spec.screen().unit());
    return unit != nullptr && unit->kind == UnitKind::kTensor ? 0x1p25 : 0x1p23;
  }

  void Check(const v1::Case& spec) const override { UnitNamed(spec.screen().unit()); }
  std::string UnitOf(const v1::Case& spec) const override { return spec.screen().unit(); }
};

class MemoryCases final : public HardwareCases {
 public:
  std::string Identity(const v1::Case& spec) const override {
    return Cat("memory=", spec.memory().percent(), '/', spec.generator_version(),
               "\nseed=", spec.memory().seed(), '\n');
  }

  std::string Name(const v1::Case& spec) const override {
    return Cat("memory ", spec.memory().percent(), '%', SeedText(spec.memory().seed()));
  }

  // It is that of a CPU, since a GPU has no cost cap.
  double Cost(const v1::Case& /*spec*/, const v1::Variation& /*variation*/) const override {
    return 0x1p28;
  }

  void Check(const v1::Case& spec) const override {
    CheckRange("the share of memory, in percent,", spec.memory().percent(), 1, 100);
  }
  std::string UnitOf(const v1::Case& /*spec*/) const override { return kMemoryUnit; }
};

}  // namespace

const CaseKind& ScreenKind() {
  static const ScreenCases kKind;
  return kKind;
}

const CaseKind& MemoryKind() {
  static const MemoryCases kKind;
  return kKind;
}

}  // namespace reprofarm
