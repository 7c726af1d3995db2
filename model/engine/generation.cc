#include "model/engine/generation.h"

#include <algorithm>
#include <utility>

#include "model/engine/batch_plan.h"

namespace reprofarm {
namespace {

struct Sequence {
  int64_t index;
  Tokens tokens;       // The prompt, then the new ones.
  int64_t cached = 0;  // How many of `tokens` have been through the decoder.
  bool has_ended = false;
  SequenceSampler sampler;
};

// Reports progress in tokens: those of the prompts, and the new ones.
class Meter {
 public:
  explicit Meter(const GenerationRequest& request) : progress_(request.progress) {
    for (const Tokens& prompt : request.prompts) total_ += std::ssize(prompt) + request.new_tokens;
  }

  void Advance(int64_t tokens) { done_ += tokens; }
  void Report(int64_t more = 0) const { progress_("generating", done_ + more, total_); }

 private:
  const Progress& progress_;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

class BatchDecoder {
 public:
  BatchDecoder(DeviceModel& model, const GenerationRequest& request, const Batch& batch,
               Generation& generation, Meter& meter)
      : backend_(model.backend()),
        request_(request),
        generation_(generation),
        meter_(meter),
        pass_rows_(batch.capacity.rows),
        decoder_(model, batch.capacity,
                 {.tracer = request.tracer,
                  .on_layer = [this, layers = model.config().layers](int64_t layer) {
                    meter_.Report(prompt_rows_ * layer / layers);
                  }}) {
    for (int64_t index = batch.first; index < batch.first + batch.count; ++index) {
      const int64_t sample = request.sample_numbers.empty() ? 0 : request.sample_numbers[index];
      sequences_.push_back({.index = index,
                            .tokens = request.prompts[index],
                            .sampler = {request.sampling, sample}});
    }
  }

  void Run() {
    generation_.microseconds += backend_.Time([&] {
      generation_.prefill_microseconds += backend_.Time([&] { RunRound(); });
      while (!sequences_.empty()) RunRound();
    });
  }

 private:
  // Adds one token to every sequence.
  void RunRound() {
    std::vector<Sequence*> waiting;
    waiting.reserve(sequences_.size());
    for (Sequence& sequence : sequences_) {
      if (!request_.use_cache) sequence.cached = 0;
      waiting.push_back(&sequence);
    }
    while (!waiting.empty()) RunPass(waiting);
    std::erase_if(sequences_, [](const Sequence& sequence) { return sequence.has_ended; });
    is_first_round_ = false;
  }

  // Runs one pass over the waiting sequences' next chunks. A sequence whose last token was in the
  // pass gets a new token, and leaves `waiting`.
  void RunPass(std::vector<Sequence*>& waiting) {
    Pass pass;
    std::vector<Sequence*> stepping;
    for (Sequence*& sequence : waiting) {
      sequence->cached = AddChunk(request_, {sequence->index, sequence->tokens, sequence->cached},
                                  pass_rows_, pass);
      if (sequence->cached == std::ssize(sequence->tokens)) {
        pass.logit_rows.push_back(static_cast<int32_t>(pass.tokens.size() - 1));
        stepping.push_back(std::exchange(sequence, nullptr));
      }
    }
    std::erase(waiting, nullptr);
    prompt_rows_ = is_first_round_ ? std::ssize(pass.tokens) : 0;
    const Matrix logits = decoder_.Forward(pass);
    if (!stepping.empty()) Step(stepping, logits);
    meter_.Advance(prompt_rows_ + logits.rows);
    meter_.Report();
  }

  void Step(const std::vector<Sequence*>& stepping, const Matrix& logits) {
    for (int64_t row = 0; request_.on_logits && row < logits.rows; ++row) {
      const int64_t index = stepping[row]->index;
      request_.on_logits(index, std::ssize(generation_.sequences[index].tokens),
                         logits.Rows(row, 1));
    }
    const std::vector<Draw> draws = DrawsOf(stepping);
    std::vector<int32_t> tokens =
        draws.empty() ? backend_.Argmax(logits) : backend_.Sample(logits, draws);
    const std::vector<uint64_t> fingerprints = backend_.FingerprintRows(logits.AsTensor());
    for (int64_t row = 0; row < logits.rows; ++row) {
      Sequence& sequence = *stepping[row];
      GeneratedSequence& made = generation_.sequences[sequence.index];
      if (request_.on_fingerprint) {
        request_.on_fingerprint(sequence.index, std::ssize(made.tokens), logits.Rows(row, 1),
                                fingerprints[row]);
      }
      int32_t& token = tokens[row];
      if (token == kNonFiniteRow) {
        throw Error(ErrorKind::kNonFinite, "the logits of prompt ", sequence.index + 1, " at step ",
                    made.tokens.size() + 1, " hold an infinity or a NaN");
      }
      if (request_.on_token && !draws.empty())
        request_.on_token(sequence.index, std::ssize(made.tokens), logits.Rows(row, 1), draws[row],
                          token);
      // The token will index device memory, so a faulty one must be caught here.
      if (token < 0 || token >= logits.columns) {
        throw Error(ErrorKind::kDevice, "the device chose token ", token, " of ", logits.columns);
      }
      made.tokens.push_back(token);
      made.fingerprints.push_back(fingerprints[row]);
      sequence.tokens.push_back(token);
      sequence.has_ended = std::ssize(made.tokens) == request_.new_tokens ||
                           std::ranges::count(request_.stop_tokens, token) > 0;
    }
    if (!request_.wants_logprobs) return;
    const std::vector<float> logprobs = backend_.LogProbabilities(logits, tokens);
    for (int64_t row = 0; row < logits.rows; ++row) {
      generation_.sequences[stepping[row]->index].logprobs.push_back(logprobs[row]);
    }
  }

  // Greedy decoding has none.
  std::vector<Draw> DrawsOf(const std::vector<Sequence*>& stepping) const {
    if (request_.sampling.IsGreedy()) return {};
    std::vector<Draw> draws;
    draws.reserve(stepping.size());
    for (Sequence* sequence : stepping)
      draws.push_back(sequence->sampler.DrawAfter(sequence->tokens));
    return draws;
  }

  Backend& backend_;
  const GenerationRequest& request_;
  Generation& generation_;
  Meter& meter_;
  int64_t pass_rows_;
  Decoder decoder_;
  std::vector<Sequence> sequences_;  // Those that have not ended.
  bool is_first_round_ = true;
  int64_t prompt_rows_ = 0;  // The prompt tokens in the current pass.
};

BatchPlan PlanAndMakeRoom(DeviceModel& model, const GenerationRequest& request) {
  CheckSampling(request.sampling);
  if (!request.sample_numbers.empty() && request.sample_numbers.size() != request.prompts.size()) {
    throw BadInput("give one sample number for each prompt, or none");
  }
  for (const Tokens& prompt : request.prompts)
    CheckPrompt(model.config(), prompt, request.new_tokens);
  BatchPlan plan = PlanBatches(model, request);
  model.MakeRoom(plan.workspace_bytes, request.progress);
  return plan;
}

}  // namespace

Digest GeneratedSequence::SequenceDigest() const {
  Sha256 hash;
  for (size_t step = 0; step < tokens.size(); ++step) {
    hash.Add(BytesOf(std::span(&tokens[step], 1))).Add(BytesOf(std::span(&fingerprints[step], 1)));
  }
  return hash.Finish();
}

Digest Generation::CombinedDigest() const {
  Sha256 hash;
  for (const GeneratedSequence& sequence : sequences) hash.Add(sequence.SequenceDigest());
  return hash.Finish();
}

void CheckPrompt(const ModelConfig& config, const Tokens& prompt, int64_t new_tokens) {
  if (prompt.empty()) throw BadInput("a prompt has no tokens; give it at least one");
  for (const int32_t token : prompt) {
    if (token < 0 || token >= config.vocabulary) {
      throw BadInput("token ", token, " is outside the model's vocabulary of ", config.vocabulary);
    }
  }
  if (std::ssize(prompt) + new_tokens > config.max_positions) {
    throw BadInput("a prompt of ", Count(std::ssize(prompt), "token"),
                   new_tokens > 0 ? Cat(" and ", new_tokens, " new ones exceed") : " exceeds",
                   " the model's ", config.max_positions, " positions");
  }
  if (new_tokens > 0) CheckOneRope(config, std::ssize(prompt), std::ssize(prompt) + new_tokens - 1);
}

void MakeRoom(DeviceModel& model, const GenerationRequest& request) {
  PlanAndMakeRoom(model, request);
}

Generation Generate(DeviceModel& model, const GenerationRequest& request) {
  Generation generation{.sequences = std::vector<GeneratedSequence>(request.prompts.size())};
  Meter meter(request);
  for (const Batch& batch : PlanAndMakeRoom(model, request).batches) {
    BatchDecoder(model, request, batch, generation, meter).Run();
  }
  return generation;
}

}  // namespace reprofarm
