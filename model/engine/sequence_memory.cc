#include "model/engine/sequence_memory.h"

namespace reprofarm {
namespace {

// Uploads a value for each row of a pass.
template <typename T, typename ValueOf>
void UploadByRow(Backend& backend, std::span<const TokenId> ids, T* to, ValueOf value_of) {
  std::vector<T> values(ids.size());
  std::ranges::transform(ids, values.begin(), value_of);
  UploadArray(backend, values, to);
}

}  // namespace

int64_t DecoderCapacity::Slots() const {
  int64_t slots = 0;
  for (const int64_t length : lengths) slots += RoundUp(length, kSlotMultiple);
  return slots;
}

SequenceMemory::SlotPlan::SlotPlan(const DecoderCapacity& capacity, int64_t window,
                                   BufferDivider& divider)
    : places(divider.Take<TokenPlace>(capacity.rows)) {
  if (window > 0)
    ring = static_cast<int32_t>(std::min<int64_t>(ring, KvCache::RingFor(window, capacity.chunk)));
  for (const int64_t length : capacity.lengths) {
    first_slots.push_back(slots);
    slots += std::min<int64_t>(RoundUp(length, kSlotMultiple), ring);
  }
}

SequenceMemory::SequenceMemory(const DeviceModel& model, const DecoderCapacity& capacity,
                               BufferDivider& divider)
    : backend_(model.backend()),
      config_(model.config()),
      capacity_(capacity),
      longest_(capacity.Positions()),
      positions_(divider.Take<int32_t>(capacity.rows)),
      state_places_(divider.Take<StatePlace>(capacity.rows)),
      first_rows_(divider.Take<int32_t>(capacity.rows)) {
  for (const RopeConfig& rope : config_.ropes) {
    const bool has_long = rope.IsLong(longest_);
    ropes_.push_back(
        {.rotations = divider.Take<Rotation>((has_long ? 2 : 1) * longest_ * rope.size / 2),
         .rows = has_long ? divider.Take<int32_t>(capacity.rows) : nullptr});
  }
  const int64_t sequences = std::ssize(capacity.lengths);
  int64_t partials = 0;
  for (const LayerConfig& layer : config_.by_layer) {
    OfLayer& own = layers_.emplace_back();
    if (!layer.attention) {
      own.history =
          divider.Take<float>(sequences * (config_.delta_taps - 1) * config_.delta_heads.Columns());
      own.states = divider.Take<float>(sequences * config_.delta_heads.StateSize());
    } else if (layer.attention->shared_cache) {
      own.cache = layers_[*layer.attention->shared_cache].cache;
    } else {
      const Heads& heads = layer.attention->heads;
      const int32_t window = layer.attention->scoring.window;
      const SlotPlan& plan = plans_.try_emplace(window, capacity, window, divider).first->second;
      own.cache = model.arithmetic().attention.cache_shape(backend_, heads, plan.slots);
      own.cache.ring = plan.ring;
      own.cache = own.cache.PlacedAt(divider.Take<std::byte>(own.cache.StoredBytes()));
      partials = std::max(partials, plan.slots / kKeyBlock * heads.queries * heads.PartialSize());
    }
  }
  partials_ = divider.Take<float>(partials);
}

void SequenceMemory::Start() const {
  for (const OfLayer& layer : layers_) StartCache(backend_, layer.cache);
  for (size_t i = 0; i < ropes_.size(); ++i) {
    const RopeConfig& rope = config_.ropes[i];
    UploadArray(backend_, MakeRopeTable(rope.settings, rope.size, longest_), ropes_[i].rotations);
    if (!rope.long_settings || ropes_[i].rows == nullptr) continue;
    UploadArray(backend_, MakeRopeTable(*rope.long_settings, rope.size, longest_),
                ropes_[i].rotations + (longest_ * rope.size / 2));
  }
}

void SequenceMemory::Place(std::span<const TokenId> ids) {
  const int64_t first = capacity_.first_sequence;
  for (const auto& entry : plans_) {
    const SlotPlan& plan = entry.second;
    UploadByRow(backend_, ids, plan.places, [&](TokenId id) {
      return TokenPlace{id.position, static_cast<int32_t>(plan.first_slots[id.sequence - first])};
    });
  }
  for (size_t i = 0; i < ropes_.size(); ++i) {
    if (ropes_[i].rows == nullptr) continue;
    UploadByRow(backend_, ids, ropes_[i].rows, [&](TokenId id) {
      const bool is_long = config_.ropes[i].IsLong(capacity_.lengths[id.sequence - first]);
      return id.position + static_cast<int32_t>(is_long ? longest_ : 0);
    });
  }
  if (config_.family.learns_positions)
    UploadByRow(backend_, ids, positions_, [](TokenId id) { return id.position; });
  if (config_.family.has_delta_layers) PlaceInStates(ids);
}

void SequenceMemory::PlaceInStates(std::span<const TokenId> ids) {
  const auto rows = static_cast<int32_t>(ids.size());
  std::vector<StatePlace> places;
  std::vector<int32_t> first_rows;
  for (int32_t first = 0, end = 0; first < rows; first = end) {
    while (end < rows && ids[end].sequence == ids[first].sequence) ++end;
    first_rows.push_back(first);
    const auto state = static_cast<int32_t>(ids[first].sequence - capacity_.first_sequence);
    for (int32_t row = first; row < end; ++row)
      places.push_back({ids[row].position, state, row - first, end - 1 - row});
  }
  UploadArray(backend_, places, state_places_);
  UploadArray(backend_, first_rows, first_rows_);
  sequences_in_pass_ = std::ssize(first_rows);
}

AttentionInput SequenceMemory::AttentionOf(int64_t layer, const AttentionConfig& attention,
                                           bool is_step) const {
  return {.heads = attention.heads,
          .places = plans_.at(attention.scoring.window).places,
          .cache = layers_[layer].cache,
          .scoring = attention.scoring,
          .positions = longest_,
          .partials = is_step ? partials_ : nullptr};
}

HeadSteps SequenceMemory::RotationOf(const AttentionConfig& attention) const {
  if (!attention.rope) return {};
  return {
      .rotations = ropes_[*attention.rope].rotations,
      .table_rows = ropes_[*attention.rope].rows,
      .unrotated = static_cast<int32_t>(attention.heads.size - config_.ropes[*attention.rope].size),
      .pairs_neighbours = config_.family.rotates_neighbours};
}

Convolution SequenceMemory::ConvolutionOf(int64_t layer) const {
  return {.taps = static_cast<int32_t>(config_.delta_taps),
          .places = state_places_,
          .history = layers_[layer].history};
}

DeltaRule SequenceMemory::DeltaRuleOf(int64_t layer) const {
  return {.heads = config_.delta_heads,
          .places = state_places_,
          .first_rows = first_rows_,
          .sequences = sequences_in_pass_,
          .states = layers_[layer].states};
}

}  // namespace reprofarm
