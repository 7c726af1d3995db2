#include "coordinator/findings/settings.h"

#include <algorithm>
#include <ranges>

#include "proto/environment.h"

namespace reprofarm {
namespace {

using Noted = std::map<std::string, std::string>;
constexpr auto kUnset = "unset";

// What each device that gave this answer noted. A result has it as "name=value, name=value".
std::set<Noted> NotedWith(const Answer& answer, const ResultsList& devices) {
  std::set<Noted> all;
  for (const DeviceResults* results : devices) {
    if (!results->answers.contains(answer)) continue;
    Noted noted;
    for (const auto part :
         std::views::split(std::get<1>(results->environment), std::string_view(", "))) {
      const std::string_view line(part.begin(), part.end());
      const size_t equals = line.find('=');
      if (equals != std::string::npos)
        noted[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    }
    all.insert(noted);
  }
  return all;
}

bool IsFromGpu(const Answer& answer, const ResultsList& devices) {
  return std::ranges::any_of(devices, [&](const DeviceResults* it) {
    return it->answers.contains(answer) && IsGpu(it->witness->architecture);
  });
}

std::set<std::string> ValuesOf(const std::string& name, const std::set<Noted>& side) {
  std::set<std::string> values;
  for (const Noted& noted : side) values.insert(noted.contains(name) ? noted.at(name) : kUnset);
  return values;
}

}  // namespace

void NameSettings(const Symptom& symptom, v1::Finding& finding) {
  if (finding.sides_size() < 2) return;
  const ResultsList& devices = symptom.comparison->compared;
  const std::set<Noted> first = NotedWith(finding.sides(0).digest(), devices);
  const std::set<Noted> second = NotedWith(finding.sides(1).digest(), devices);
  if (first.empty() || second.empty()) return;
  // A CPU has settings that a GPU lacks, and the other way round, which explains nothing.
  const bool is_cpu_against_gpu = IsFromGpu(finding.sides(0).digest(), devices) !=
                                  IsFromGpu(finding.sides(1).digest(), devices);
  Noted names;
  for (const std::set<Noted>* side : {&first, &second}) {
    for (const Noted& noted : *side) names.insert(noted.begin(), noted.end());
  }
  std::vector<std::string> parts;
  for (const std::string& name : names | std::views::keys) {
    const std::set<std::string> ours = ValuesOf(name, first);
    const std::set<std::string> theirs = ValuesOf(name, second);
    if (std::ranges::any_of(ours, [&](const std::string& it) { return theirs.contains(it); }))
      continue;
    if (is_cpu_against_gpu && (ours.contains(kUnset) || theirs.contains(kUnset))) continue;
    finding.add_settings(name);
    parts.push_back(Cat(name, " (", ListSome(ours, 2), " against ", ListSome(theirs, 2), ')'));
  }
  *finding.mutable_summary() += sentences::SettingsDiffer(parts);
}

}  // namespace reprofarm
