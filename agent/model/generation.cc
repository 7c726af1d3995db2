#include "agent/model/generation.h"

#include <algorithm>
#include <limits>

namespace reprofarm {
namespace {

// Bounds the activations. Longer prefills take several passes.
constexpr int64_t kMaxPassRows = 4096;

struct Sequence {
  int64_t index;
  Tokens tokens;  // The prompt, then the new ones.
  int32_t first_slot;
  int64_t cached = 0;  // How many of `tokens` have been through the decoder.
  int64_t steps = 0;
  Sha256 hash;
};

class BatchDecoder {
 public:
  BatchDecoder(Backend& backend, const GenerationRequest& request, int64_t first, int64_t count)
      : backend_(backend), request_(request) {
    for (int64_t index = first; index < first + count; ++index) {
      const Tokens& prompt = request.prompts[index];
      const int64_t length = std::ssize(prompt) + request.new_tokens - 1;
      sequences_.push_back(
          {.index = index, .tokens = prompt, .first_slot = static_cast<int32_t>(capacity_.slots)});
      capacity_.slots += RoundUp(length, kKeyBlock);
      capacity_.positions = std::max(capacity_.positions, length);
      capacity_.rows += Chunk(request.use_cache ? std::ssize(prompt) : length);
    }
    if (capacity_.slots > std::numeric_limits<int32_t>::max()) {
      throw Error(ErrorKind::kOutOfMemory, "the batch has too many tokens for one KV cache");
    }
    capacity_.rows = std::min(capacity_.rows, kMaxPassRows);
    capacity_.logit_rows = std::min(count, capacity_.rows);
  }

  void Run(const ModelWeights& weights, Generation& generation) {
    Decoder decoder(backend_, weights, capacity_, request_.trace);
    generation.microseconds += backend_.Time([&] {
      while (RunPass(decoder)) {
      }
    });
    for (Sequence& sequence : sequences_) {
      generation.sequences.push_back(
          {.tokens = {sequence.tokens.end() - sequence.steps, sequence.tokens.end()},
           .digest = sequence.hash.Finish()});
    }
  }

 private:
  int64_t Chunk(int64_t tokens) const {
    return request_.prefill_chunk > 0 ? std::min(tokens, request_.prefill_chunk) : tokens;
  }

  // Feeds each unfinished sequence its next chunk, so one may decode while another still prefills.
  // Returns false once all are finished.
  bool RunPass(Decoder& decoder) {
    Pass pass;
    std::vector<Sequence*> stepping;
    for (Sequence& sequence : sequences_) {
      if (sequence.steps == request_.new_tokens) continue;
      const int64_t count = std::min(Chunk(std::ssize(sequence.tokens) - sequence.cached),
                                     capacity_.rows - std::ssize(pass.tokens));
      for (const int64_t end = sequence.cached + count; sequence.cached < end; ++sequence.cached) {
        pass.tokens.push_back(sequence.tokens[sequence.cached]);
        pass.places.push_back(
            {.position = static_cast<int32_t>(sequence.cached), .first_slot = sequence.first_slot});
      }
      if (sequence.cached == std::ssize(sequence.tokens)) {
        pass.logit_rows.push_back(static_cast<int32_t>(pass.tokens.size() - 1));
        stepping.push_back(&sequence);
      }
    }
    if (pass.tokens.empty()) return false;
    const Matrix logits = decoder.Forward(pass);
    if (!stepping.empty()) Step(stepping, logits);
    return true;
  }

  void Step(const std::vector<Sequence*>& stepping, const Matrix& logits) {
    const std::vector<int32_t> tokens = backend_.Argmax(logits);
    const std::vector<uint64_t> fingerprints = backend_.FingerprintRows(logits.AsTensor());
    for (int64_t row = 0; row < logits.rows; ++row) {
      Sequence& sequence = *stepping[row];
      if (tokens[row] == kNonFiniteRow) {
        throw Error(ErrorKind::kNonFinite, "the logits of prompt ", sequence.index + 1, " at step ",
                    sequence.steps + 1, " hold an infinity or a NaN");
      }
      // The token becomes an index into device memory.
      if (tokens[row] < 0 || tokens[row] >= logits.columns) {
        throw Error(ErrorKind::kDevice, "argmax gave token ", tokens[row], " of ", logits.columns);
      }
      if (request_.on_logits)
        request_.on_logits(sequence.index, sequence.steps, logits.Rows(row, 1));
      sequence.hash.Add(BytesOf(std::span(&tokens[row], 1)));
      sequence.hash.Add(BytesOf(std::span(&fingerprints[row], 1)));
      sequence.tokens.push_back(tokens[row]);
      ++sequence.steps;
      if (!request_.use_cache) sequence.cached = 0;
    }
  }

  Backend& backend_;
  const GenerationRequest& request_;
  DecoderCapacity capacity_;
  std::vector<Sequence> sequences_;
};

}  // namespace

Digest Generation::CombinedDigest() const {
  Sha256 hash;
  for (const GeneratedSequence& sequence : sequences) hash.Add(sequence.digest);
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
    throw BadInput("a prompt of ", Count(std::ssize(prompt), "token"), " and ", new_tokens,
                   " new ones exceed the model's ", config.max_positions, " positions");
  }
}

Generation Generate(Backend& backend, const ModelWeights& weights,
                    const GenerationRequest& request) {
  for (const Tokens& prompt : request.prompts)
    CheckPrompt(weights.config, prompt, request.new_tokens);
  const int64_t count = std::ssize(request.prompts);
  const int64_t batch = request.batch > 0 ? request.batch : count;
  Generation generation;
  for (int64_t first = 0; first < count; first += batch) {
    BatchDecoder(backend, request, first, std::min(batch, count - first)).Run(weights, generation);
  }
  return generation;
}

}  // namespace reprofarm
