// A command's outputs: their digest, and which of them differ.
#pragma once

#include <string>
#include <vector>

#include "base/crypto.h"
#include "proto/probe.pb.h"

namespace reprofarm {

inline constexpr int64_t kOutputPieceBytes = 1024;
inline constexpr size_t kMaxOutputNameBytes = 512;
inline constexpr size_t kMaxOutputListBytes = size_t{4} << 20;
// The bytes of values that a result carries, without a tolerance and with one.
inline constexpr int64_t kUsualValueBytes = int64_t{2} << 20;
inline constexpr int64_t kMaxValueBytes = int64_t{8} << 20;
inline constexpr size_t kMaxLibraryBytes = 2000;
inline constexpr int kMaxLogLines = 20;
inline constexpr size_t kMaxLogLineBytes = 300;

// The digest of all of a command's outputs, as docs/programs.md defines it.
Digest DigestOfOutputs(const v1::Transcript& transcript);

// An output's type and shape, such as "F32 [2, 3]".
std::string TypeText(const v1::Output& output);

// Whether the output is a digest that the Python package's `record` wrote in place of values.
bool IsRecordedDigest(const v1::Output& output);

// Whether the output's name says that it holds logits.
bool HoldsLogits(const v1::Output& output);

// The outputs of one name in two transcripts. A pointer is null if its transcript lacks the output.
struct OutputPair {
  const v1::Output* first;
  const v1::Output* second;

  const v1::Output& Either() const { return first != nullptr ? *first : *second; }
};

// Returns the outputs that differ or that one transcript lacks, sorted by name.
std::vector<OutputPair> FindDifferingOutputs(const v1::Transcript& first,
                                             const v1::Transcript& second);

}  // namespace reprofarm
