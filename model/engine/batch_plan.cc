#include "model/engine/batch_plan.h"

#include <algorithm>
#include <limits>

namespace reprofarm {
namespace {

// The limits on the rows of a pass, which bound the activations. Longer prefills take more passes.
constexpr int64_t kMostPassRows = 4096;
constexpr int64_t kFewestPassRows = 128;
// Where every row has logits, they take most of a pass's memory, so these limits apply instead.
constexpr int64_t kMostLogitBytes = int64_t{512} << 20;
constexpr int64_t kFewestScoredRows = 16;

// A back end may allocate up to this much for each row while it chooses or scores tokens.
constexpr int64_t kScratchBytesPerLogitRow = 128;

constexpr int64_t kBeyondAnyMemory = int64_t{1} << 62;

BatchPlan Plan(const DeviceModel& model, const GenerationRequest& request, LogitsOf wanted,
               int64_t batch_size, int64_t pass_rows) {
  BatchPlan plan;
  for (int64_t first = 0; first < std::ssize(request.prompts); first += batch_size) {
    const int64_t count = std::min(batch_size, std::ssize(request.prompts) - first);
    DecoderCapacity capacity{.first_sequence = first};
    for (const Tokens& prompt : std::span(request.prompts).subspan(first, count)) {
      const int64_t length = capacity.lengths.emplace_back(CachedLength(request, prompt));
      const int64_t chunk = Chunk(request, request.use_cache ? std::ssize(prompt) : length);
      capacity.chunk = std::min(std::max(capacity.chunk, chunk), pass_rows);
      capacity.rows = std::min(capacity.rows + chunk, pass_rows);
    }
    capacity.logit_rows =
        wanted == LogitsOf::kEveryToken ? capacity.rows : std::min(count, capacity.rows);
    const bool is_countable = capacity.Slots() <= std::numeric_limits<int32_t>::max();
    const int64_t bytes =
        is_countable ? Workspace(model, capacity, nullptr).bytes : kBeyondAnyMemory;
    plan.workspace_bytes =
        std::max(plan.workspace_bytes, bytes + (capacity.logit_rows * kScratchBytesPerLogitRow));
    plan.batches.push_back({.first = first, .count = count, .capacity = capacity});
  }
  return plan;
}

}  // namespace

BatchPlan PlanBatches(const DeviceModel& model, const GenerationRequest& request, LogitsOf wanted) {
  const bool scores = wanted == LogitsOf::kEveryToken;
  const int64_t logit_rows = kMostLogitBytes / (model.config().vocabulary * int64_t{sizeof(float)});
  const int64_t most_rows = scores ? std::min(logit_rows, kMostPassRows) : kMostPassRows;
  const int64_t fewest_rows = scores ? kFewestScoredRows : kFewestPassRows;
  const bool may_shrink = model.multiplier().Library().empty();
  const int64_t comfortable = model.WorkspaceBudget();
  int64_t batch_size = request.batch > 0 ? request.batch : std::ssize(request.prompts);
  for (int64_t pass_rows = most_rows;;) {
    BatchPlan plan = Plan(model, request, wanted, batch_size, pass_rows);
    if (!may_shrink || plan.workspace_bytes <= comfortable) return plan;
    if (request.batch == 0 && batch_size > 1) {
      batch_size = CeilDiv(batch_size, 2);
    } else if (pass_rows > fewest_rows) {
      pass_rows /= 2;
    } else {
      return plan;
    }
  }
}

int64_t AddChunk(const GenerationRequest& request, const FedSequence& sequence, int64_t pass_rows,
                 Pass& pass) {
  const int64_t end =
      sequence.cached + std::min(Chunk(request, std::ssize(sequence.tokens) - sequence.cached),
                                 pass_rows - std::ssize(pass.tokens));
  for (int64_t position = sequence.cached; position < end; ++position) {
    pass.tokens.push_back(sequence.tokens[position]);
    pass.ids.push_back({.sequence = static_cast<int32_t>(sequence.index),
                        .position = static_cast<int32_t>(position)});
  }
  return end;
}

}  // namespace reprofarm
