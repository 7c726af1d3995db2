#include "coordinator/findings/causes.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// If more cards than this are wrong in one case, even in different ways, they share a cause.
constexpr size_t kMostCoincidences = 8;

// Instability comes first, since a card that differs from itself explains all else that it shows.
constexpr std::array kMostTellingFirst = {
    v1::FINDING_KIND_UNSTABLE, v1::FINDING_KIND_DEVICE_FAULT, v1::FINDING_KIND_VARIATION_DIVERGENCE,
    v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE, v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE};

class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parent_(size) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  size_t Find(size_t member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }
  void JoinAll(const std::vector<size_t>& members) {
    for (const size_t member : members) parent_[Find(member)] = Find(members.front());
  }

 private:
  std::vector<size_t> parent_;
};

}  // namespace

std::vector<Cause> GroupByCause(const v1::Suite& suite, const std::vector<Symptom>& symptoms) {
  std::map<std::string, std::vector<size_t>> by_subject;
  // Symptoms that blame the same cards are joined, since the kind depends on which peers finished.
  std::map<std::pair<std::string, std::set<std::string>>, std::vector<size_t>> by_wrong_cards;
  std::map<std::tuple<int, v1::FindingKind, bool>, std::vector<size_t>> alike;
  for (size_t i = 0; i < symptoms.size(); ++i) {
    const Symptom& symptom = symptoms[i];
    for (const std::string& subject : symptom.subjects) by_subject[subject].push_back(i);
    if (symptom.topic == v1::TOPIC_OUTPUTS && !symptom.blamed.empty()) {
      by_wrong_cards[{symptom.scope, CardsOf(symptom.blamed)}].push_back(i);
    }
    // Regressions that blame nobody are joined, since one upgrade moves many baselines.
    if (symptom.kind == v1::FINDING_KIND_REGRESSION && symptom.blamed.empty())
      by_wrong_cards[{symptom.scope, {}}].push_back(i);
    alike[{symptom.case_index, symptom.kind, symptom.blamed.empty()}].push_back(i);
  }
  DisjointSets sets(symptoms.size());
  for (const auto& [subject, members] : by_subject) sets.JoinAll(members);
  for (const auto& [cards, members] : by_wrong_cards) sets.JoinAll(members);
  for (const auto& [key, members] : alike) {
    std::set<std::string> cards;
    for (const size_t i : members) cards.merge(CardsOf(symptoms[i].blamed));
    if (std::min(members.size(), cards.size()) > kMostCoincidences) sets.JoinAll(members);
  }

  std::map<size_t, Cause> by_root;
  for (size_t i = 0; i < symptoms.size(); ++i) by_root[sets.Find(i)].push_back(&symptoms[i]);
  const auto rank = [&](const Symptom* it) {
    const bool has_kept = std::ranges::any_of(
        it->blamed, [](const DeviceResults* results) { return results->work->has_kept; });
    const v1::SuiteCase& suite_case = suite.cases(it->case_index);
    return std::tuple(std::ranges::find(kMostTellingFirst, it->kind) - kMostTellingFirst.begin(),
                      it->kind, !has_kept, TestsAUnit(suite_case.spec()),
                      Cost(suite_case.spec(), {}, 1), it->case_index, *it->subjects.begin(),
                      it->comparison->group, it->summary.before);
  };
  std::vector<Cause> causes;
  for (auto& [root, cause] : by_root) {
    std::ranges::sort(cause, {}, rank);
    causes.push_back(std::move(cause));
  }
  std::ranges::sort(causes, {}, [&](const Cause& cause) { return rank(cause.front()); });
  return causes;
}

}  // namespace reprofarm
