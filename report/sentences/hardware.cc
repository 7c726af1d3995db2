#include "report/sentences/hardware.h"

#include <algorithm>

#include "kernels/screens/screens.h"
#include "proto/enum_words.h"
#include "proto/locations.h"

namespace reprofarm::sentences {
namespace {

// "bit 5", or "bands 3, 4".
std::string NumbersText(std::string_view noun,
                        const google::protobuf::RepeatedField<int32_t>& all) {
  constexpr int kMostListed = 8;
  if (all.size() > kMostListed) return Count(all.size(), noun);
  return Cat(noun, all.size() == 1 ? " " : "s ", Join(all, ", "));
}

}  // namespace

std::vector<std::string> LocationTexts(const v1::Locations& locations, bool is_gpu) {
  std::vector<std::string> texts;
  texts.reserve(locations.sms_size() + locations.memory_size());
  for (const v1::SmFault& it : locations.sms()) {
    texts.push_back(
        Cat(is_gpu ? "SM " : "core ", it.sm(), " in ", it.unit(), " (",
            it.bands_size() == kScreenBands ? "every band" : NumbersText("band", it.bands()), ')'));
  }
  for (const v1::MemoryFault& it : locations.memory()) {
    std::string step = Word(it.step());
    std::ranges::replace(step, '_', ' ');
    texts.push_back(
        Cat("memory offset ", it.offset(), " (", NumbersText("bit", it.bits()), ", ", step, ')'));
  }
  return texts;
}

std::vector<std::string> ReportedFaults(const v1::Conditions& conditions) {
  std::vector<std::string> faults;
  for (const int64_t xid : conditions.xids()) faults.push_back(Cat("Xid ", xid));
  if (conditions.uncorrected_errors() > 0)
    faults.push_back(Count(conditions.uncorrected_errors(), "uncorrectable ECC error"));
  if (conditions.remap_pending()) faults.emplace_back("a pending row remap");
  if (conditions.remap_failed()) faults.emplace_back("a failed row remap");
  return faults;
}

std::string ReachText(const v1::Reach& reach) {
  std::vector<std::string> parts;
  if (reach.has_screens()) {
    const auto is_screened = [](const std::string& unit) { return unit != kMemoryUnit; };
    const int64_t units = std::ranges::count_if(reach.units(), is_screened) +
                          std::ranges::count_if(reach.wrong_units(), is_screened);
    parts.push_back(Cat(reach.screens().sms_reached(), " of ", Count(reach.screens().sms(), "SM"),
                        ", in ", Count(units, "unit")));
  }
  if (reach.has_sweep()) parts.push_back("a sweep of " + SweepText(reach.sweep()));
  return Join(parts, "; ");
}

std::string SweepText(const v1::SweepReach& sweep) {
  constexpr int64_t kGibibyte = int64_t{1} << 30;
  const auto bytes = static_cast<double>(sweep.swept_bytes());
  std::string text = sweep.swept_bytes() < kGibibyte ? Cat(sweep.swept_bytes() >> 20, " MiB")
                                                     : Fixed(bytes / kGibibyte, 1) + " GiB";
  if (sweep.memory_bytes() <= 0) return text;
  return Cat(text, ", ", Fixed(100 * bytes / static_cast<double>(sweep.memory_bytes()), 1),
             "% of its memory");
}

}  // namespace reprofarm::sentences
