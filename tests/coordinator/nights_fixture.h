// A farm of three agents, a, b and c, that runs one suite night after night.
#pragma once

#include "coordinator/history/finding_requests.h"
#include "coordinator/history/overview.h"
#include "proto/enum_words.h"
#include "tests/coordinator/farm_fixture.h"

namespace reprofarm {

class NightsTest : public FarmTest {
 protected:
  NightsTest() {
    Do([](Farm& farm) { farm.store().events().SetWebhooks({DigestOf('w')}); });
    suite_.set_every_ms(Duration(std::chrono::hours(24)).count());
  }

  v1::Suite& suite() { return suite_; }
  Agent& agent(int index) { return agents_.at(index); }

  // Runs one night. `answers` has a character for each agent: its digest, "-" if it is away, "!" if
  // its worker crashes, or "~" if one execution of four gives B and the others A. The run reaches
  // its deadline, and then the next night comes.
  v1::Report Night(std::string_view answers) {
    for (size_t i = 0; i < agents_.size(); ++i)
      answers[i] == '-' ? Leave(agents_[i]) : Connect(agents_[i]);
    const int64_t run = Submit(suite_);
    for (size_t i = 0; i < agents_.size(); ++i) {
      if (answers[i] == '!') WorkOff(agents_[i], Trouble(v1::PROBLEM_KIND_FAILED));
      if (answers[i] == '~') WorkOff(agents_[i], Answers("AAAB"));
      if (std::isalpha(answers[i]) == 0) continue;
      WorkOff(agents_[i], Answers(std::string(suite_.cases(0).repeats(), answers[i])));
    }
    Pass(std::chrono::hours(24));
    return Report(run);
  }

  std::string Ruling(std::string_view answers) { return RulingOf(Night(answers)); }

  void Upgrade(int index, const std::string& setting) {
    (*agent(index).hello.mutable_environment()->mutable_settings())[setting] = "590";
    Connect(agent(index));
  }
  void UpgradeDriver(int index) { Upgrade(index, "driver"); }

  static v1::Note AnyNote() {
    v1::Note note;
    note.set_by("a test");
    note.set_reason("a reason");
    return note;
  }

  void Change(const std::string& device, v1::DeviceState state, bool force = false) {
    v1::DeviceChange change;
    change.set_device(device);
    change.set_state(state);
    change.set_force(force);
    *change.mutable_note() = AnyNote();
    Do([&](Farm& farm) { farm.ChangeDevice(change); });
  }

  void Waive(const std::string& finding, Duration time) {
    v1::FindingRequest request;
    request.set_finding(finding);
    *request.mutable_note() = AnyNote();
    *request.mutable_until() = ToTimestamp(now() + time);
    Do([&](Farm& farm) { WaiveFinding(farm.store(), request, farm.now()); });
  }

  std::vector<v1::Finding> OpenFindings() {
    return reader().Ask([](Store& store) { return store.findings().Findings(); });
  }

  // The kinds of the events that were announced since the last call.
  std::vector<std::string> Announcements() {
    std::vector<std::string> kinds;
    Do([&](Farm& farm) {
      for (const auto& [id, event] : farm.store().events().NextEvents(DigestOf('w'), INT64_MAX)) {
        kinds.push_back(Word(event.kind()));
        farm.store().events().MarkDelivered(DigestOf('w'), id);
      }
    });
    return kinds;
  }

  v1::Overview Overview() {
    return reader().Ask([&](Store& store) { return BuildOverview(store, now()); });
  }

 private:
  v1::Suite suite_ = SuiteOf(1);
  std::vector<Agent> agents_ = {Join("a"), Join("b"), Join("c")};
};

}  // namespace reprofarm
