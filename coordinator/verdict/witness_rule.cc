#include "coordinator/verdict/witness_rule.h"

#include <algorithm>

namespace reprofarm {

bool WitnessRule::CanVouch(const Testimony& testimony) const {
  return !testimony.witness->IsQuarantined() &&
         (!is_strict || !faulty.contains(testimony.witness->name));
}

int64_t WitnessRule::CountWitnesses(const Testimonies& devices) const {
  std::set<std::string_view> witnesses;
  for (const Testimony* t : devices) {
    if (!CanVouch(*t)) continue;
    const bool shares = has_one_processor && !t->witness->architecture.starts_with("sm_");
    witnesses.insert(shares ? std::string_view() : t->witness->Card());
  }
  return std::ssize(witnesses);
}

Testimonies WitnessRule::Supporters(const Testimonies& all, const Standing& standing) const {
  return Where(all, [&](const Testimony& t) {
    const bool agrees = t.GaveOnly(standing.answer) && t.failed_self_checks == 0;
    return t.finished && (agrees || !is_strict);
  });
}

bool WitnessRule::AreEnough(const Testimonies& supporters, const Standing& standing) const {
  const auto serves = [&](const Digest& reference) {
    return !reference.empty() && (!is_strict || reference == standing.answer);
  };
  if (serves(standing.references.known_answer) || serves(standing.references.baseline)) {
    return std::ranges::any_of(supporters, [&](const Testimony* t) {
      return CanVouch(*t) || t->witness->IsQuarantined();
    });
  }
  return CountWitnesses(supporters) > 1;
}

Digest WitnessRule::Approvable(const Testimonies& all, const Standing& standing) const {
  const Standing unaided{{.known_answer = standing.references.known_answer}, standing.answer};
  return AreEnough(Supporters(all, unaided), unaided) ? standing.answer : "";
}

}  // namespace reprofarm
