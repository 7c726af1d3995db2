#include "coordinator/findings/identity.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "coordinator/findings/suspects.h"

namespace reprofarm {
namespace {

bool Overlap(const auto& first, const auto& second) {
  const std::set all(first.begin(), first.end());
  return std::ranges::any_of(second, [&](const auto& it) { return all.contains(it); });
}

bool ShareASubject(const v1::Finding& earlier, const v1::Finding& shown) {
  return Overlap(earlier.subjects(), shown.subjects());
}

bool ShareADeviceAndACase(const v1::Finding& earlier, const v1::Finding& shown) {
  return Overlap(earlier.cases(), shown.cases()) &&
         std::ranges::any_of(shown.suspects(), [&](const v1::Suspect& it) {
           return FindSuspect(earlier, it.device_id()) != nullptr;
         });
}

// Another kind of fault in other cases is another finding, even on the same card.
bool HasTheSameCause(const v1::Finding& earlier, const v1::Finding& shown) {
  return !earlier.has_closed() && ShareASubject(earlier, shown) &&
         (Overlap(earlier.cases(), shown.cases()) || Overlap(earlier.kinds(), shown.kinds()));
}

// This ignores the subjects, since those of one cause depend on which of its cards took part.
bool BlamesAlike(const v1::Finding& earlier, const v1::Finding& shown) {
  return !earlier.has_closed() && Overlap(earlier.devices(), shown.devices()) &&
         Overlap(earlier.cases(), shown.cases()) && Overlap(earlier.kinds(), shown.kinds());
}

class Joiner {
 public:
  Joiner(const Evidence& evidence, std::vector<v1::Finding>& findings)
      : evidence_(evidence), findings_(findings) {}

  // Each finding with no id yet continues the first candidate that fits and is not yet continued.
  void Join(const std::vector<v1::Finding>& candidates,
            bool (*fits)(const v1::Finding& earlier, const v1::Finding& shown)) {
    for (v1::Finding& finding : findings_) {
      if (!finding.id().empty()) continue;
      const auto earlier = std::ranges::find_if(candidates, [&](const v1::Finding& it) {
        return !joined_.contains(it.id()) && HaveSameTopicAndScope(it, finding) &&
               fits(it, finding);
      });
      if (earlier == candidates.end()) continue;
      joined_.insert(earlier->id());
      finding.set_id(earlier->id());
      finding.set_first_run(earlier->first_run());
      *finding.mutable_first_seen() = earlier->first_seen();
      TakeWaiver(finding);
    }
  }

 private:
  // No waiver that was given or ended after a run's end changes its verdict.
  void TakeWaiver(v1::Finding& finding) const {
    const auto& all = evidence_.has_report ? evidence_.announced : evidence_.known_findings;
    const auto waived = std::ranges::find(all, finding.id(), &v1::Finding::id);
    if (waived == all.end() || waived->has_closed() || !WaiverCovers(*waived, finding)) return;
    if (evidence_.has_report || waived->waiver().until().seconds() > evidence_.now.seconds())
      *finding.mutable_waiver() = waived->waiver();
  }

  const Evidence& evidence_;
  std::vector<v1::Finding>& findings_;
  std::set<std::string> joined_;
};

}  // namespace

void JoinEarlierFindings(const Evidence& evidence, std::vector<v1::Finding>& findings) {
  for (v1::Finding& finding : findings) {
    finding.set_first_run(evidence.run);
    finding.set_last_run(evidence.run);
    *finding.mutable_first_seen() = *finding.mutable_last_seen() = evidence.now;
  }
  Joiner joiner(evidence, findings);
  joiner.Join(evidence.announced, ShareASubject);
  joiner.Join(evidence.known_findings, HasTheSameCause);
  joiner.Join(evidence.known_findings, BlamesAlike);
  // What was announced on the first results may look different on all of them.
  joiner.Join(evidence.announced, ShareADeviceAndACase);

  std::set<std::string> taken;
  for (const v1::Finding& earlier : evidence.known_findings) taken.insert(earlier.id());
  int64_t number = 0;
  for (v1::Finding& finding : findings) {
    while (finding.id().empty()) {
      const std::string id = Cat(evidence.run, '-', ++number);
      if (!taken.contains(id)) finding.set_id(id);
    }
  }
}

}  // namespace reprofarm
