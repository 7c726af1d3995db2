#include "coordinator/verdict/witness_rule.h"

#include <algorithm>

#include "proto/environment.h"

namespace reprofarm {

bool WitnessRule::CanBeWitness(const DeviceResults& results) const {
  return !results.witness->IsQuarantined() &&
         (!is_strict || !faulty.contains(results.witness->name));
}

int64_t WitnessRule::CountWitnesses(const ResultsList& devices) const {
  std::set<std::string_view> witnesses;
  for (const DeviceResults* results : devices) {
    if (!CanBeWitness(*results)) continue;
    const bool shares = has_one_processor && !IsGpu(results->witness->architecture);
    witnesses.insert(shares ? std::string_view() : results->witness->Card());
  }
  return std::ssize(witnesses);
}

ResultsList WitnessRule::Supporters(const ResultsList& all, const Consensus& consensus) const {
  return Where(all, [&](const DeviceResults& results) {
    const bool agrees = results.GaveOnly(consensus.answer) && results.failed_self_checks == 0;
    return results.finished && (agrees || !is_strict);
  });
}

bool WitnessRule::AreEnough(const ResultsList& supporters, const Consensus& consensus) const {
  const auto serves = [&](const Digest& reference) {
    return !reference.empty() && (!is_strict || reference == consensus.answer);
  };
  const References& references = consensus.references;
  if (references.sampled && is_strict && !references.sampled->contains(consensus.answer))
    return false;
  if (serves(references.known_answer) || serves(references.baseline) ||
      references.multiprocessors_vote || (references.sampled && !references.sampled->empty())) {
    return std::ranges::any_of(supporters, [&](const DeviceResults* results) {
      return CanBeWitness(*results) || results->witness->IsQuarantined();
    });
  }
  return CountWitnesses(supporters) > 1;
}

bool WitnessRule::AreEnough(const ResultsList& supporters, const Group& group) const {
  if (AreEnough(supporters, group.consensus)) return true;
  ResultsList all = Where(group.within_tolerance, &DeviceResults::finished);
  all.insert(all.end(), supporters.begin(), supporters.end());
  return CountWitnesses(supporters) > 0 && CountWitnesses(all) > 1;
}

Digest WitnessRule::Approvable(const ResultsList& all, const Consensus& consensus) const {
  Consensus unaided = consensus;
  unaided.references.baseline.clear();
  return AreEnough(Supporters(all, unaided), unaided) ? consensus.answer : "";
}

}  // namespace reprofarm
