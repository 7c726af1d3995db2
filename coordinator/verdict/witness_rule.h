// Which devices count as witnesses in one case, and whether they are enough.
#pragma once

#include <set>
#include <string>

#include "coordinator/verdict/groups.h"

namespace reprofarm {

struct WitnessRule {
  // The names of the devices whose card has an open, proved fault.
  const std::set<std::string>& faulty;
  // Whether only devices with the answer that stands count. That is so unless the case fails: a
  // finding that fails nothing must not leave the devices that differ as witnesses.
  bool is_strict = true;
  // Whether all CPU devices are one witness, as they run one program or library on one processor.
  bool has_one_processor = false;

  // Whether the device can be a witness for another's result.
  bool CanBeWitness(const DeviceResults& results) const;
  // Counts the devices that can be witnesses. The slices of a card count once.
  int64_t CountWitnesses(const ResultsList& devices) const;

  // The devices that finished, and, if the rule is strict, gave only the answer that stands.
  ResultsList Supporters(const ResultsList& all, const Consensus& consensus) const;
  // Whether they are two witnesses, or one beside a known answer, a baseline, a right sample or its
  // own multiprocessors' vote. Beside those, a quarantined card counts too, so that it can pass a
  // test of itself.
  bool AreEnough(const ResultsList& supporters, const Consensus& consensus) const;

  // The same for a group. Under a tolerance, a device of another group may be the second witness.
  bool AreEnough(const ResultsList& supporters, const Group& group) const;

  // The answer that stands, if it had two witnesses other than the baseline. Else empty.
  Digest Approvable(const ResultsList& all, const Consensus& consensus) const;
};

}  // namespace reprofarm
