// The values that several templates share.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/text.h"
#include "dashboard/pages/template.h"
#include "proto/comparison.pb.h"
#include "proto/report.pb.h"

namespace reprofarm {

// For time.html. Null for a time that is not set.
Values TimeValues(const google::protobuf::Timestamp& time);
// For note.html.
Values NoteValues(const v1::Note& note);
Values RunValues(const v1::Run& run);
Values DeviceValues(const v1::Device& device);
// It leaves out the finding's sides and its explanation's elements.
Values FindingValues(const v1::Finding& finding);
// For names.html: the first `most` names, each with its link.
Values NamesValues(const google::protobuf::RepeatedPtrField<std::string>& devices, int most);
// For changes.html.
Values ChangeValues(const v1::EnvironmentChange& change);
// A sorted list whose items each have a key and a value.
Values PairValues(const google::protobuf::Map<std::string, std::string>& pairs);
// For table.html. The first row is the heading.
Values TableValues(const std::vector<std::vector<std::string>>& rows);
// For a <select>, with the choice that equals `chosen` selected.
Values OptionValues(const std::vector<std::pair<std::string, std::string>>& values_and_labels,
                    const std::string& chosen);

template <typename Range, typename Convert>
Values ListValues(const Range& items, Convert convert) {
  Values list = Values::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

// The device's name as one segment of a path.
std::string DeviceInUrl(const std::string& name);

// Gives each digest a letter in the order that they are asked about, so that equal ones look equal
// by more than their colour.
class Lettering {
 public:
  Lettering() = default;
  // The digests in `first` that are not empty get the first letters. The others follow by their
  // number of devices.
  Lettering(const std::vector<std::string>& first, const std::map<std::string, int64_t>& devices);

  // For digest.html.
  Values Of(const std::string& digest);
  // The index of the digest's letter; 0 for A.
  int64_t PlaceOf(const std::string& digest);

 private:
  std::vector<std::string> digests_;
};

// The weight of a side for Lettering, so that A never goes to a digest of blamed devices alone.
int64_t CountUnblamed(const v1::Side& side, const std::set<std::string>& blamed);

}  // namespace reprofarm
