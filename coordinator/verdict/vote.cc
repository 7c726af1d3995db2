#include "coordinator/verdict/vote.h"

#include <algorithm>

#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// Voters with one choice: the slices of a card, or all that an environment or an architecture
// agreed on.
struct Bloc {
  std::string choice;
  ResultsList members;
};

class Ballots {
 public:
  Ballots(const ResultsList& voters,
          const std::function<std::string(const DeviceResults&)>& choice_of) {
    for (const DeviceResults* voter : voters) {
      const std::string choice = choice_of(*voter);
      const RosterDevice& witness = *voter->witness;
      tree_[witness.architecture][voter->environment][{witness.Card(), choice}].push_back(voter);
      cards_by_choice_[choice].insert(witness.Card());
    }
  }

  VoteResult Run() && {
    std::vector<Bloc> architectures;
    for (const auto& [architecture, by_environment] : tree_) {
      std::vector<Bloc> environments;
      for (const auto& [environment, by_card] : by_environment) {
        std::vector<Bloc> cards;
        for (const auto& [key, slices] : by_card) cards.push_back({key.second, slices});
        CountVotes(cards, v1::FINDING_KIND_DEVICE_FAULT, environments);
      }
      CountVotes(environments, v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE, architectures);
    }
    std::vector<Bloc> winners;
    CountVotes(architectures, v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE, winners);
    if (poll_.ties.empty() && !winners.empty()) poll_.winner = winners.front().choice;
    return std::move(poll_);
  }

 private:
  // Adds one bloc of the winners to `above`, the next level's voters, or else records a tie.
  void CountVotes(const std::vector<Bloc>& blocs, v1::FindingKind kind, std::vector<Bloc>& above) {
    if (blocs.empty()) return;
    const std::optional<std::string> choice = Decide(blocs);
    ResultsList& agreeing = choice ? above.emplace_back(Bloc{*choice}).members
                                   : poll_.ties.emplace_back(Tie{kind}).parties;
    for (const Bloc& bloc : blocs) {
      std::ranges::copy(
          bloc.members,
          std::back_inserter(!choice || bloc.choice == *choice ? agreeing : poll_.outvoted));
    }
  }

  std::optional<std::string> Decide(const std::vector<Bloc>& blocs) const {
    std::map<std::string, size_t> votes;
    for (const Bloc& bloc : blocs) ++votes[bloc.choice];
    if (votes.size() == 1) return blocs.front().choice;

    std::set<std::string> inside;
    for (const Bloc& bloc : blocs) inside.merge(CardsOf(bloc.members));
    std::set<std::string> supported;
    for (const auto& [choice, count] : votes) {
      if (2 * count > blocs.size() || !std::ranges::includes(inside, cards_by_choice_.at(choice))) {
        supported.insert(choice);
      }
    }
    if (supported.size() != 1 || supported.contains(kNonFiniteAnswer)) return std::nullopt;
    return *supported.begin();
  }

  using ByCardAndChoice = std::map<std::pair<std::string, std::string>, ResultsList>;
  std::map<std::string, std::map<EnvironmentKey, ByCardAndChoice>> tree_;
  std::map<std::string, std::set<std::string>> cards_by_choice_;
  VoteResult poll_;
};

}  // namespace

VoteResult Vote(const ResultsList& voters,
                const std::function<std::string(const DeviceResults&)>& choice_of) {
  return Ballots(voters, choice_of).Run();
}

}  // namespace reprofarm
