// The vote among peers, which decides who is right when no reference does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/verdict/device_results.h"

namespace reprofarm {

// A split that the vote could not settle.
struct Tie {
  v1::FindingKind kind;  // The kind tells the level at which it arose.
  ResultsList parties;
};

struct VoteResult {
  std::optional<std::string> winner;  // None if there is any tie, or no voter.
  ResultsList outvoted;
  std::vector<Tie> ties;
};

// Cards vote inside their environment, environments inside their architecture, and then the
// architectures: the number of cards of one kind never counts against another kind. At each level a
// choice wins if it alone has a majority or the support of a card outside the split.
VoteResult Vote(const ResultsList& voters,
                const std::function<std::string(const DeviceResults&)>& choice_of);

}  // namespace reprofarm
