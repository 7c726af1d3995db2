#include "coordinator/verdict/crashes.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "coordinator/verdict/examination.h"

namespace reprofarm {
namespace {

constexpr int64_t kFewestCrashes = 3;
// How many times the expected number it takes.
constexpr double kLeastRatio = 4;
// A sound device may crash this often, even if no peer did.
constexpr double kBackgroundRate = 0.01;
// The chance of a false alarm in one run, over all its devices, stays below this.
constexpr double kFalseAlarmChance = 0.01;

struct Tally {
  int64_t tasks = 0;
  int64_t crashes = 0;

  void Add(const DeviceResults& t) {
    tasks += t.tried_tasks;
    crashes += t.crashed_tasks;
  }
  // Such a device is no measure for the others.
  bool CrashesMostly() const { return 2 * crashes >= tasks; }
};

// Bounds the chance of so many or more under a Poisson law, if they are kLeastRatio times its mean.
double ChanceOf(int64_t crashes, double expected) {
  double log_chance = -expected;
  for (int64_t i = 1; i <= crashes; ++i) log_chance += std::log(expected / static_cast<double>(i));
  return std::exp(log_chance) * kLeastRatio / (kLeastRatio - 1);
}

// Of some cases. A device is known by its place in each file.
class CrashCounter {
 public:
  explicit CrashCounter(const std::vector<const CaseResults*>& files)
      : files_(files), by_device_(files.front()->all.size()), peers_by_file_(files.size()) {
    for (const CaseResults* file : files) {
      for (size_t device = 0; device < by_device_.size(); ++device)
        by_device_[device].Add(*file->all[device]);
    }
    for (size_t i = 0; i < files.size(); ++i) {
      for (size_t device = 0; device < by_device_.size(); ++device) {
        if (!by_device_[device].CrashesMostly()) peers_by_file_[i].Add(*files[i]->all[device]);
      }
    }
  }

  void FindSymptoms(const Evidence& evidence, std::vector<Symptom>& symptoms) const {
    for (size_t device = 0; device < by_device_.size(); ++device) {
      if (by_device_[device].crashes < kFewestCrashes || !CrashesTooOften(device)) continue;
      for (const CaseResults* file : files_) {
        const DeviceResults* t = file->all[device];
        if (t->crashed_tasks == 0 || (t->gave_up && !t->finished)) continue;
        Symptom& symptom = symptoms.emplace_back(Symptom{
            .kind = v1::FINDING_KIND_DEVICE_ERROR,
            .case_index = file->index,
            .comparison = std::make_shared<Comparison>(Comparison{file->all, file->consensus}),
            .blamed = {t},
            .subjects = CardSubjects("errors of", {t}),
            .before = Cat(by_device_[device].crashes, " of ", by_device_[device].tasks,
                          " tasks failed at first on "),
            .after = Cat(", far more than on its peers: ", t->problem, '.'),
            .topic = v1::TOPIC_ERRORS});
        Confine(evidence.suite.cases(file->index).spec(), symptom);
      }
    }
  }

 private:
  // Only cases that some peer ran are counted, each at the rate that the peers had in it.
  bool CrashesTooOften(size_t device) const {
    Tally own;
    int64_t peers_tasks = 0;
    double expected = 0;
    for (size_t i = 0; i < files_.size(); ++i) {
      const DeviceResults& t = *files_[i]->all[device];
      Tally peers = peers_by_file_[i];
      if (!by_device_[device].CrashesMostly())
        peers = {peers.tasks - t.tried_tasks, peers.crashes - t.crashed_tasks};
      if (peers.tasks == 0) continue;
      own.Add(t);
      peers_tasks += peers.tasks;
      expected +=
          static_cast<double>(t.tried_tasks * peers.crashes) / static_cast<double>(peers.tasks);
    }
    // A few clean tasks of peers say little, so one more crash is assumed among them.
    expected += static_cast<double>(own.tasks) *
                std::max(kBackgroundRate, 1 / static_cast<double>(peers_tasks + 1));
    return own.crashes >= kFewestCrashes &&
           static_cast<double>(own.crashes) >= kLeastRatio * expected &&
           ChanceOf(own.crashes, expected) * static_cast<double>(by_device_.size()) <
               kFalseAlarmChance;
  }

  const std::vector<const CaseResults*>& files_;
  std::vector<Tally> by_device_;
  std::vector<Tally> peers_by_file_;
};

}  // namespace

std::vector<Symptom> FindFrequentCrashes(const Evidence& evidence,
                                         const std::vector<CaseResults>& files) {
  std::map<std::string, std::vector<const CaseResults*>> by_command;
  for (const CaseResults& file : files)
    by_command[evidence.suite.cases(file.index).spec().command().name()].push_back(&file);
  std::vector<Symptom> symptoms;
  for (const auto& [command, its_files] : by_command)
    CrashCounter(its_files).FindSymptoms(evidence, symptoms);
  return symptoms;
}

}  // namespace reprofarm
