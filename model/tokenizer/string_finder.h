// Finds many strings at once, in a time that does not depend on how long they are.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace reprofarm {

// This is an Aho-Corasick automaton over the reversed strings. It reads a text backwards, and so
// knows at each position the longest string that starts there.
class StringFinder {
 public:
  struct Match {
    size_t begin;
    size_t end;
    int32_t index;  // The position of the matched string in `strings`.
  };

  // The strings must be distinct and not empty. They are not kept.
  explicit StringFinder(std::span<const std::string_view> strings = {});

  // Returns the leftmost-longest matches, which do not overlap.
  std::vector<Match> FindAll(std::string_view text) const;

 private:
  // A state stands for a suffix of one of the strings. State 0 is the empty suffix.
  struct State {
    int32_t fallback = 0;  // The longest proper prefix that is a state too.
    int32_t length = 0;    // The length of the longest prefix that is a whole string, or 0.
    int32_t index = 0;     // The index of that string.
  };

  int32_t Step(int32_t state, char byte) const;

  std::vector<State> states_;
  std::map<std::pair<int32_t, char>, int32_t> edges_;
};

}  // namespace reprofarm
