// Reads TOML that users write. Every accessor checks its type and range, and throws
// ErrorKind::kBadInput with the file, the line and the key: `nightly.toml:14: "m" must be ...`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace reprofarm {

// An agent's or a coordinator's config file may be this large.
constexpr int64_t kMaxConfigFileBytes = 1 << 20;

// Refers to one value of a document, and keeps the document alive.
class TomlValue {
 public:
  // `source` names the text in errors.
  static TomlValue Parse(std::string_view text, const std::string& source);

  bool IsString() const;
  bool IsList() const;
  bool IsTable() const;

  bool Bool() const;
  int64_t Integer(int64_t low, int64_t high) const;
  // Takes an integer too.
  double Number() const;
  std::string String() const;
  // Returns the items of a list, which must not be empty. Any other value counts as a list of one.
  std::vector<TomlValue> Items() const;
  std::vector<std::pair<std::string, TomlValue>> Members() const;

  // Returns JSON with sorted keys and no spaces. Throws for a date, a time, an infinity or a NaN.
  std::string Json() const;

  // Throws for a key of this table that is not among `known`. `table` is "[[gemm]]" or the like.
  void CheckKeys(std::string_view table, const std::vector<std::string>& known) const;
  TomlValue Get(std::string_view key) const;
  std::optional<TomlValue> Find(std::string_view key) const;

  // Returns the file and the line, such as "nightly.toml:14".
  std::string Where() const;

  template <typename... Parts>
  Error Bad(const Parts&... parts) const {
    return BadInput(Where(), ": ", parts...);
  }

  // Runs `work`, and puts this value's place before the message of any Error.
  template <typename Work>
  auto Blame(Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw Bad(error.what());
    }
  }

 private:
  struct Node;

  explicit TomlValue(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  void Expect(bool condition, std::string_view expected) const;

  std::shared_ptr<const Node> node_;
};

}  // namespace reprofarm
