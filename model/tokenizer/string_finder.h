// Finds many strings at once, in a time that does not depend on how long they are.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace reprofarm {

// An Aho-Corasick automaton over the reversed strings. Run from the end of a text, it knows at each
// position the longest string that starts there.
class StringFinder {
 public:
  struct Match {
    size_t begin;
    size_t end;
    int32_t index;  // Into the strings.
  };

  // The strings must be distinct and not empty. They are not kept.
  explicit StringFinder(std::span<const std::string_view> strings = {});

  // The leftmost-longest matches, which do not overlap.
  std::vector<Match> FindAll(std::string_view text) const;

 private:
  // A state stands for the end of a string. State 0 is the empty one.
  struct State {
    int32_t fallback = 0;  // The longest proper prefix that is a state too.
    int32_t length = 0;    // Of the longest prefix that is a whole string; 0 if none is.
    int32_t index = 0;     // Of that string.
  };

  int32_t Step(int32_t state, char byte) const;

  std::vector<State> states_;
  std::map<std::pair<int32_t, char>, int32_t> edges_;
};

}  // namespace reprofarm
