// Small suites and outcomes for the coordinator's tests.
#pragma once

#include <string_view>

#include "base/text.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/report.pb.h"
#include "proto/task.pb.h"

namespace reprofarm {

// Case i costs 1000 × (i + 1) multiply-adds for each variation.
inline v1::Suite SuiteOf(int cases, int variations = 1) {
  v1::Suite suite;
  suite.set_name("test");
  for (int i = 0; i < cases; ++i) {
    v1::SuiteCase& suite_case = *suite.add_cases();
    *suite_case.mutable_spec() = NewCase(kDefaultArithmetic);
    v1::GemmCase& gemm = *suite_case.mutable_spec()->mutable_gemm();
    gemm.set_m(i + 1);
    gemm.set_n(10);
    gemm.set_k(100);
    gemm.set_weights(v1::WEIGHT_TYPE_BF16);
    suite_case.set_repeats(1);
    for (int v = 0; v < variations; ++v) suite_case.add_variations()->set_threads(v);
  }
  return suite;
}

// One model case, in the variations "batch 1" to "batch `batches`".
inline v1::Suite ModelSuiteOf(const std::string& arithmetic, int prompts, int batches) {
  v1::Suite suite;
  suite.set_name("test");
  v1::SuiteCase& suite_case = *suite.add_cases();
  *suite_case.mutable_spec() = NewCase(arithmetic);
  v1::ModelCase& model = *suite_case.mutable_spec()->mutable_model();
  model.set_model("seeded:tiny");
  model.set_content_hash(Digest(kDigestBytes, 'm'));
  model.set_parameters(1000);
  model.set_new_tokens(4);
  for (int i = 0; i < prompts; ++i) model.add_prompts()->add_tokens(i);
  suite_case.set_repeats(1);
  for (int batch = 1; batch <= batches; ++batch) suite_case.add_variations()->set_batch(batch);
  return suite;
}

inline Digest DigestOf(char letter) { return Digest(kDigestBytes, letter); }

// An outcome with one execution for each letter, which stands for its digest.
inline v1::Outcome Answers(std::string_view letters, char input = 'i') {
  v1::Outcome outcome;
  outcome.set_input_digest(DigestOf(input));
  for (const char letter : letters) {
    v1::DigestCount& entry = *outcome.add_digests();
    entry.set_digest(DigestOf(letter));
    entry.set_count(1);
  }
  return outcome;
}

inline v1::Outcome Trouble(v1::ProblemKind kind) {
  v1::Outcome outcome = Answers("");
  outcome.mutable_problem()->set_kind(kind);
  outcome.mutable_problem()->set_reason("trouble");
  return outcome;
}

// The verdict, then each finding's kind and those blamed: "fail device_fault(a3)".
inline std::string RulingOf(const v1::Report& report) {
  std::string text = Word(report.verdict());
  for (const v1::Finding& finding : report.findings()) {
    text += Cat(' ', Word(finding.kind()), '(', Join(finding.devices(), ","), ')');
  }
  return text;
}

}  // namespace reprofarm
