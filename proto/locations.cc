#include "proto/locations.h"

#include <algorithm>
#include <set>
#include <utility>

namespace reprofarm {
namespace {

// `numbers` selects the list that two faults at one place join.
template <typename Fault, typename PlaceOf>
bool MergeFaults(google::protobuf::RepeatedPtrField<Fault>& all,
                 const google::protobuf::RepeatedPtrField<Fault>& more, PlaceOf place_of,
                 google::protobuf::RepeatedField<int32_t>* (Fault::*numbers)()) {
  bool has_changed = false;
  for (Fault fault : more) {
    const auto found = std::ranges::find(all, place_of(fault), place_of);
    if (found == all.end()) {
      if (all.size() >= kMostLocations) continue;
      *all.Add() = std::move(fault);
      has_changed = true;
      continue;
    }
    auto& kept = *((*found).*numbers)();
    std::set<int32_t> joined(kept.begin(), kept.end());
    joined.insert((fault.*numbers)()->begin(), (fault.*numbers)()->end());
    has_changed = has_changed || std::ssize(joined) != kept.size();
    kept.Assign(joined.begin(), joined.end());
  }
  std::ranges::sort(all, {}, place_of);
  return has_changed;
}

}  // namespace

bool MergeLocations(v1::Locations& all, const v1::Locations& more) {
  const bool has_new_sm = MergeFaults(
      *all.mutable_sms(), more.sms(),
      [](const v1::SmFault& it) { return std::pair(it.sm(), it.unit()); },
      &v1::SmFault::mutable_bands);
  const bool has_new_word = MergeFaults(
      *all.mutable_memory(), more.memory(), [](const v1::MemoryFault& it) { return it.offset(); },
      &v1::MemoryFault::mutable_bits);
  return has_new_sm || has_new_word;
}

}  // namespace reprofarm
