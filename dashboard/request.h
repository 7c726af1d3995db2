// What a route's function is given.
#pragma once

#include <string>
#include <vector>

#include "dashboard/query.h"

namespace reprofarm {

class FarmReader;

// Browsers resolve the segments "." and "..", even if they are escaped. A link to a device with
// such a name therefore adds this character, which no name can have.
constexpr char kDotsMark = '\t';

struct Request {
  FarmReader& reader;
  std::string path;                    // The path as it was sent.
  std::vector<std::string> arguments;  // What the route's stars matched, decoded.
  Query query;

  // The link to the same request, with one value of its query changed.
  std::string Link(const std::string& key, const std::string& value) const {
    return path + '?' + query.With(key, value);
  }
};

struct Route {
  std::string_view pattern;  // A star stands for one segment.
  std::string (*answer)(const Request&);
};

}  // namespace reprofarm
