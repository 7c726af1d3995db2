#include "model/tokenizer/string_finder.h"

#include <algorithm>

namespace reprofarm {

// Each round adds one byte of every string, so all shorter states exist when a state is made.
StringFinder::StringFinder(std::span<const std::string_view> strings) : states_(1) {
  struct Cursor {
    int32_t index;
    int32_t state;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(strings.size());
  for (int32_t index = 0; index < std::ssize(strings); ++index) cursors.push_back({index, 0});
  for (int32_t length = 1; !cursors.empty(); ++length) {
    for (Cursor& cursor : cursors) {
      const std::string_view string = strings[cursor.index];
      const char byte = string[string.size() - length];
      const auto [edge, is_new] =
          edges_.try_emplace({cursor.state, byte}, static_cast<int32_t>(states_.size()));
      if (is_new) {
        const int32_t fallback = length == 1 ? 0 : Step(states_[cursor.state].fallback, byte);
        states_.push_back({fallback, states_[fallback].length, states_[fallback].index});
      }
      cursor.state = edge->second;
      if (length == std::ssize(string)) {
        states_[cursor.state].length = length;
        states_[cursor.state].index = cursor.index;
      }
    }
    std::erase_if(cursors, [&](Cursor done) { return std::ssize(strings[done.index]) == length; });
  }
}

std::vector<StringFinder::Match> StringFinder::FindAll(std::string_view text) const {
  if (edges_.empty()) return {};
  std::vector<int32_t> state_at(text.size() + 1);
  for (size_t i = text.size(); i > 0; --i) state_at[i - 1] = Step(state_at[i], text[i - 1]);
  std::vector<Match> matches;
  for (size_t begin = 0; begin < text.size();) {
    const State& state = states_[state_at[begin]];
    if (state.length > 0) matches.push_back({begin, begin + state.length, state.index});
    begin += std::max(state.length, 1);
  }
  return matches;
}

int32_t StringFinder::Step(int32_t state, char byte) const {
  for (;; state = states_[state].fallback) {
    if (const auto edge = edges_.find({state, byte}); edge != edges_.end()) return edge->second;
    if (state == 0) return 0;
  }
}

}  // namespace reprofarm
