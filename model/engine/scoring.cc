#include "model/engine/scoring.h"

#include <numeric>

#include "model/engine/batch_plan.h"

namespace reprofarm {
namespace {

// Scoring is the prefill of each sequence without its last token, with the logits of every row.
class Scorer {
 public:
  Scorer(DeviceModel& model, const ScoringRequest& request)
      : model_(model),
        request_(request),
        prefill_{.batch = request.batch, .prefill_chunk = request.prefill_chunk} {
    for (int64_t index = 0; index < std::ssize(request.sequences); ++index) {
      const Tokens& tokens = request.sequences[index];
      CheckPrompt(model.config(), tokens, 0);
      if (tokens.size() == 1) continue;
      prefill_.prompts.emplace_back(tokens.begin(), tokens.end() - 1);
      sequence_of_prompt_.push_back(index);
      total_rows_ += std::ssize(tokens) - 1;
    }
    plan_ = PlanBatches(model, prefill_, LogitsOf::kEveryToken);
  }

  void MakeRoom() { model_.MakeRoom(plan_.workspace_bytes, request_.progress); }

  Scores Run() && {
    MakeRoom();
    scores_.logprobs.resize(request_.sequences.size());
    for (const Batch& batch : plan_.batches) {
      Decoder decoder(model_, batch.capacity, {.on_layer = [this](int64_t layer) {
                        Report(pass_rows_ * layer / model_.config().layers);
                      }});
      scores_.microseconds += model_.backend().Time([&] { RunBatch(batch, decoder); });
    }
    return std::move(scores_);
  }

 private:
  void RunBatch(const Batch& batch, Decoder& decoder) {
    std::vector<int64_t> cached(batch.count);
    while (true) {
      Pass pass;
      for (int64_t i = 0; i < batch.count; ++i) {
        const int64_t index = batch.first + i;
        cached[i] = AddChunk(prefill_, {index, prefill_.prompts[index], cached[i]},
                             batch.capacity.rows, pass);
      }
      if (pass.tokens.empty()) return;
      pass_rows_ = std::ssize(pass.tokens);
      pass.logit_rows.resize(pass_rows_);
      std::iota(pass.logit_rows.begin(), pass.logit_rows.end(), 0);
      ScorePass(pass, decoder.Forward(pass));
      done_rows_ += pass_rows_;
      Report(0);
    }
  }

  void ScorePass(const Pass& pass, const Matrix& logits) {
    Tokens next;
    for (const TokenId id : pass.ids) {
      next.push_back(request_.sequences[sequence_of_prompt_[id.sequence]][id.position + 1]);
    }
    const std::vector<float> values = model_.backend().LogProbabilities(logits, next);
    for (int64_t row = 0; row < logits.rows; ++row) {
      const int64_t sequence = sequence_of_prompt_[pass.ids[row].sequence];
      if (IsNan(values[row])) {
        throw Error(ErrorKind::kNonFinite, "the logits of sequence ", sequence + 1, " after token ",
                    pass.ids[row].position + 1, " hold an infinity or a NaN");
      }
      scores_.logprobs[sequence].push_back(values[row]);
    }
  }

  void Report(int64_t more) const { request_.progress("scoring", done_rows_ + more, total_rows_); }

  DeviceModel& model_;
  const ScoringRequest& request_;
  GenerationRequest prefill_;  // It leaves out sequences of one token, which have nothing to score.
  std::vector<int64_t> sequence_of_prompt_;
  BatchPlan plan_;
  Scores scores_;
  int64_t total_rows_ = 0;
  int64_t done_rows_ = 0;
  int64_t pass_rows_ = 0;
};

}  // namespace

void MakeRoom(DeviceModel& model, const ScoringRequest& request) {
  Scorer(model, request).MakeRoom();
}

Scores Score(DeviceModel& model, const ScoringRequest& request) {
  return Scorer(model, request).Run();
}

}  // namespace reprofarm
