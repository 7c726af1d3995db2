// The interface behind which each kind of case lies: a product, an operation, a model, a command,
// a screen or a sweep of memory. The files in this folder implement it. case.h has what all kinds
// share.
#pragma once

#include <cstdint>
#include <string>

#include "proto/suite.pb.h"

namespace reprofarm {

// Every function takes a case of this kind. Only Check may be given one that is not valid.
class CaseKind {
 public:
  virtual ~CaseKind() = default;

  // The canonical text of all that decides the case's digest. The case's id is its hash, so the
  // text of a released case never changes.
  virtual std::string Identity(const v1::Case& spec) const = 0;
  // The name that people see, such as "gemm 32x4096x4096 bf16 seed 7".
  virtual std::string Name(const v1::Case& spec) const = 0;
  // Roughly the multiply-adds of one execution.
  virtual double Cost(const v1::Case& spec, const v1::Variation& variation) const = 0;
  // Throws ErrorKind::kBadInput if the case is past a limit or makes no sense.
  virtual void Check(const v1::Case& spec) const = 0;
  // The rows in the output of one sequence. A case without prompts has one sequence.
  virtual int64_t OutputRows(const v1::Case& spec, int64_t sequence) const = 0;

  // True if a user's program computes it. Such a case has no arithmetic, only agents that offer the
  // program can run it, and the coordinator cannot recompute it.
  virtual bool IsUsersProgram() const = 0;
  // True if its output is a sequence of tokens for each prompt.
  virtual bool GeneratesTokens() const = 0;
  // True if its results carry a transcript, which is a digest for each step or output.
  virtual bool HasTranscript(const v1::Case& spec) const = 0;
  // The unit that a screen or a sweep tests, and empty for any other case. Such a case has no
  // arithmetic and no operations to trace: it finds the faulty place by itself.
  virtual std::string UnitOf(const v1::Case& /*spec*/) const { return ""; }
};

// For a kind that this build lacks, it returns one whose Check throws, so the case is never run.
const CaseKind& KindOf(const v1::Case& spec);

const CaseKind& GemmKind();
const CaseKind& OperationKind();
const CaseKind& ModelKind();
const CaseKind& CommandKind();
const CaseKind& ScreenKind();
const CaseKind& MemoryKind();

// These give the parts of identities and names that several kinds share. The last three return an
// empty string for a default value.
std::string ArithmeticIdentity(const v1::Case& spec);
std::string ArithmeticText(const v1::Case& spec);
std::string ValuesText(std::string_view before, v1::Distribution values);
std::string SeedText(uint64_t seed);

}  // namespace reprofarm
