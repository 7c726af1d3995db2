#include "replay/recorder.h"

#include <algorithm>
#include <iterator>

#include "proto/pieces.h"
#include "replay/operand_reader.h"

namespace reprofarm {
namespace {

v1::RecordKind RecordKindOf(Elementwise::Kind kind) {
  switch (kind) {
    case Elementwise::Kind::kAdd:
      return v1::RECORD_KIND_ADD;
    case Elementwise::Kind::kScale:
      return v1::RECORD_KIND_SCALE;
    case Elementwise::Kind::kCap:
      return v1::RECORD_KIND_CAP;
    case Elementwise::Kind::kActivate:
      return v1::RECORD_KIND_ACTIVATE;
    case Elementwise::Kind::kGate:
      return v1::RECORD_KIND_GATE;
    case Elementwise::Kind::kClampedGate:
      return v1::RECORD_KIND_CLAMPED_GATE;
    case Elementwise::Kind::kTimesActivated:
      return v1::RECORD_KIND_TIMES_ACTIVATED;
    case Elementwise::Kind::kTimesSigmoid:
      return v1::RECORD_KIND_TIMES_SIGMOID;
    case Elementwise::Kind::kNone:
      break;
  }
  throw Error(ErrorKind::kInternal, "there is no operation to record");
}

class Recorder : OperandReader {
 public:
  Recorder(Backend& backend, v1::OperationRecord& record)
      : OperandReader(backend, record), record_(record) {}

  void operator()(const Product& product) {
    record_.set_kind(v1::RECORD_KIND_PRODUCT);
    KeepPlacesThatFit(2 * product.x.columns);
    ReadRows(product.x.AsTensor(), Rows(), *record_.mutable_x());
    ReadWeights(product.w, product.bias);
  }

  // It records one choice. Its row of x stands for as many as an expert has on average, so that a
  // replay takes the same kernel.
  void operator()(const ExpertProduct& product) {
    const int64_t n = product.w.first.rows;
    const Choices& choices = product.choices;
    const auto [token, rank] = KeepPlacesInOnePart(n);
    const int64_t choice = (token * choices.PerToken()) + rank;
    float index = ReadOne(choices.pairs.data + (2 * choice));
    const int32_t expert = Choices{{.data = &index}, choices.experts}.Expert(0);
    record_.set_kind(v1::RECORD_KIND_PRODUCT);
    record_.set_is_expert(true);
    KeepPlacesThatFit(2 * product.w.first.columns);
    ReadRows(product.XByRow().Rows(choice / product.ChoicesPerRowOfX(), 1).AsTensor(), {0},
             *record_.mutable_x());
    if (choices.pairs.rows > 1) {
      record_.mutable_x()->set_rows(std::max<int64_t>(2, choices.Count() / choices.experts));
      record_.mutable_x()->mutable_held()->Resize(1, 0);
    }
    ReadWeights(product.w.Expert(expert),
                product.bias == nullptr ? nullptr : product.bias + (expert * n));
  }

  void operator()(const Routing& routing) {
    record_.set_kind(v1::RECORD_KIND_ROUTING);
    record_.mutable_routing()->set_per_token(routing.out.PerToken());
    record_.mutable_routing()->set_renormalizes(routing.renormalizes);
    record_.mutable_routing()->set_has_shared_expert(routing.has_shared_expert);
    ReadRows(routing.logits.AsTensor(), Rows(), *record_.mutable_x());
    if (routing.expert_scales != nullptr)
      ReadRows(Floats(routing.expert_scales, 1, routing.logits.columns), {0},
               *record_.mutable_gain());
  }

  void operator()(const ExpertSum& sum) {
    record_.set_kind(v1::RECORD_KIND_EXPERT_SUM);
    KeepPlacesThatFit(3 * sum.y.columns);
    ReadRows(sum.y.AsTensor(), Rows(), *record_.mutable_x());
    ReadByRow(sum.choices.pairs.AsTensor(), sum.y.rows, *record_.mutable_choices(),
              [](int64_t row) { return static_cast<int32_t>(row); });
    if (sum.adds) ReadRows(sum.out.AsTensor(), Rows(), *record_.mutable_before());
  }

  void operator()(const Convolution& convolution) {
    const int64_t columns = convolution.x.columns;
    const int64_t row = KeepPlacesInOnePart(columns).first;
    if (2 * columns * convolution.taps * kFloatBytes > kMaxRecordBytes)
      return record_.clear_places();
    record_.set_kind(v1::RECORD_KIND_CONVOLUTION);
    const StatePlace place = ReadOne(convolution.places + row);
    std::vector<float> inputs;
    for (int32_t back = convolution.taps - 1; back >= 0; --back) {
      const float* input = convolution.Input(place, row, back);
      if (input != nullptr) Append(input, columns, inputs);
      inputs.resize((convolution.taps - back) * columns);
    }
    SetFloats(inputs, 1, *record_.mutable_x());
    ReadRows(Floats(convolution.weights, columns, convolution.taps), Columns(),
             *record_.mutable_w());
  }

  void operator()(const DeltaRule& rule) {
    const DeltaHeads& heads = rule.heads;
    const auto [row, head] = KeepPlacesInOnePart(heads.value_size);
    record_.set_kind(v1::RECORD_KIND_DELTA_RULE);
    std::vector<float> inputs;
    Append(rule.Query(row, head), heads.key_size, inputs);
    Append(rule.Key(row, head), heads.key_size, inputs);
    Append(rule.Value(row, head), heads.value_size, inputs);
    const float* gates = rule.gates.Row(row);
    for (const float* by_head : {gates, gates + heads.values, rule.log_rates, rule.step_biases})
      Append(by_head + head, 1, inputs);
    SetFloats(inputs, 1, *record_.mutable_x());
    SetFloats(StateBefore(rule, row, head), heads.key_size, *record_.mutable_keys());
  }

  void operator()(const TokenDraw& it) {
    KeepPlacesThatFit(it.logits.columns);
    record_.set_kind(v1::RECORD_KIND_DRAW);
    record_.mutable_draw()->set_noise_key(it.draw.noise_key);
    record_.mutable_draw()->set_top_k(it.draw.top_k);
    record_.mutable_draw()->set_temperature(it.draw.temperature);
    record_.mutable_draw()->set_top_p(it.draw.top_p);
    ReadRows(it.logits.AsTensor(), {0}, *record_.mutable_x());
  }

  void operator()(const Lookup& lookup) {
    record_.set_kind(v1::RECORD_KIND_LOOKUP);
    KeepPlacesThatFit(lookup.out.columns);
    ReadByRow(lookup.table, lookup.out.rows, *record_.mutable_x(),
              [&](int64_t row) { return ReadOne(lookup.indices + row); });
  }

  void operator()(const Normalization& it) {
    record_.set_kind(v1::RECORD_KIND_NORM);
    record_.set_constant(it.norm.epsilon);
    KeepPlacesThatFit(3 * it.x.columns);
    ReadRows(it.x.AsTensor(), Rows(), *record_.mutable_x());
    ReadRows(Floats(it.norm.gain, 1, it.norm.Width(it.x)), {0}, *record_.mutable_gain());
    if (it.norm.width > 0) {
      record_.mutable_parts()->set_first(it.norm.first);
      record_.mutable_parts()->set_width(it.norm.width);
      record_.mutable_parts()->set_count(it.norm.parts);
    }
    if (it.norm.bias != nullptr) {
      ReadRows(Floats(it.norm.bias, 1, it.norm.Width(it.x)), {0}, *record_.mutable_bias());
    }
  }

  void operator()(const ElementwiseOperation& it) {
    const Elementwise& operation = it.operation;
    record_.set_kind(RecordKindOf(operation.kind));
    record_.set_constant(operation.constant);
    record_.set_steepness(operation.steepness);
    switch (operation.activation) {
      case Activation::kSilu:
        break;
      case Activation::kGelu:
        record_.set_is_gelu(true);
    }
    KeepPlacesThatFit(2 * it.y.columns);
    ReadRows(it.y.AsTensor(), Rows(), *record_.mutable_x());
    if (operation.ReadsOut()) ReadRows(operation.out.AsTensor(), Rows(), *record_.mutable_before());
  }

  void operator()(const HeadPreparation& it) {
    const AttentionInput& input = it.input;
    const int64_t size = input.heads.size;
    record_.set_kind(v1::RECORD_KIND_HEADS);
    record_.set_heads(input.heads.queries);
    record_.set_key_heads(input.HasKeys() ? input.heads.keys : 0);
    record_.set_constant(it.steps.epsilon);
    KeepPlacesThatFit(2 * input.qkv.columns);
    ReadRows(input.qkv.AsTensor(), Rows(), *record_.mutable_x());
    if (it.steps.query_gain != nullptr) {
      ReadRows(Floats(it.steps.query_gain, 1, size), {0}, *record_.mutable_gain());
      ReadRows(Floats(it.steps.key_gain, 1, size), {0}, *record_.mutable_key_gain());
    }
    if (it.steps.rotations == nullptr) return;
    record_.set_pairs_neighbours(it.steps.pairs_neighbours);
    const int32_t* table_rows = it.steps.table_rows;
    const int64_t table_height = (table_rows == nullptr ? 1 : 2) * input.positions;
    ReadByRow(Floats(it.steps.rotations, table_height, 2 * it.steps.Pairs(size)), input.qkv.rows,
              *record_.mutable_rotations(), [&](int64_t row) {
                return table_rows == nullptr ? ReadOne(input.places + row).position
                                             : ReadOne(table_rows + row);
              });
  }

  // Whole blocks of keys before the window are left out, which does not change the order of sums.
  void operator()(const Attention& it) {
    const AttentionInput& input = it.input;
    const int64_t size = input.heads.size;
    const int64_t width = input.heads.queries / input.heads.keys * size;
    const auto [row, key_head] = KeepPlacesInOnePart(width);
    const TokenPlace token = ReadOne(input.places + row);
    const KvCache& cache = input.cache;
    const int64_t block = cache.keys.is_scaled ? kBlockKeys : kKeyBlock;
    const int64_t first = input.scoring.FirstSeen(token.position) / block * block;
    const int64_t count = token.position + 1 - first;
    if (2 * count *
            ((size * ElementBytes(cache.keys.dtype)) + (cache.keys.is_scaled ? kFloatBytes : 0)) >
        kMaxRecordBytes)
      return record_.clear_places();

    record_.set_kind(v1::RECORD_KIND_ATTENTION);
    record_.set_constant(input.scoring.scale);
    record_.set_cap(input.scoring.cap);
    record_.set_window(input.scoring.window);
    record_.set_is_step(input.partials != nullptr);
    ReadRows(Floats(input.qkv.Row(row) + (key_head * width), 1, width), {0}, *record_.mutable_x());
    std::vector<int32_t> rows(count);
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = static_cast<int32_t>(
          cache.RowOf(key_head, cache.SlotOf(token.first_slot, static_cast<int32_t>(first + i))));
    }
    if (input.sinks != nullptr)
      ReadRows(Floats(input.sinks + (key_head * width / size), 1, width / size), {0},
               *record_.mutable_bias());
    const auto read = [&](const Tensor& tensor, v1::Operand* operand) {
      operand->set_rows(count);
      Gather(tensor, rows, *operand);
    };
    read(cache.keys, record_.mutable_keys());
    read(cache.values, record_.mutable_values());
    if (!cache.keys.is_scaled) return;
    read(cache.keys.Scales(), record_.mutable_key_scales());
    read(cache.values.Scales(), record_.mutable_value_scales());
  }

 private:
  // The rows before `row` may have been in this pass, so the state that they left is computed
  // again, in a copy.
  std::vector<float> StateBefore(const DeltaRule& rule, int64_t row, int64_t head) {
    const DeltaHeads& heads = rule.heads;
    const StatePlace place = ReadOne(rule.places + row);
    if (place.position == 0) return std::vector<float>(heads.key_size * heads.value_size);
    DeviceMatrix state(backend(), heads.values, heads.key_size * heads.value_size);
    state.Upload(Download(backend(), {rule.State(place, 0), 1, heads.StateSize()}));
    if (place.earlier > 0) {
      const DeviceArray<StatePlace> first(
          backend(),
          std::vector<StatePlace>{{place.position - place.earlier, 0, 0, place.earlier - 1}});
      const DeviceArray<int32_t> first_row(backend(), std::vector<int32_t>{0});
      const DeviceMatrix outputs(backend(), place.earlier, rule.out.columns);
      backend().ApplyDeltaRule({.heads = heads,
                                .qkv = rule.qkv.Rows(row - place.earlier, place.earlier),
                                .gates = rule.gates.Rows(row - place.earlier, place.earlier),
                                .log_rates = rule.log_rates,
                                .step_biases = rule.step_biases,
                                .places = first.data(),
                                .first_rows = first_row.data(),
                                .sequences = 1,
                                .states = state.view().data,
                                .out = outputs.view()});
    }
    return Download(backend(), state.view().Rows(head, 1));
  }

  void ReadWeights(const Tensor& w, const float* bias) {
    ReadRows(w, Columns(), *record_.mutable_w());
    if (w.is_scaled) ReadRows(w.Scales(), Columns(), *record_.mutable_w_scales());
    if (bias != nullptr) ReadRows(Floats(bias, w.rows, 1), Columns(), *record_.mutable_bias());
  }

  void Append(const float* values, int64_t count, std::vector<float>& to) {
    std::ranges::copy(Download(backend(), {const_cast<float*>(values), 1, count}),
                      std::back_inserter(to));
  }

  v1::OperationRecord& record_;
};

}  // namespace

std::optional<v1::OperationRecord> RecordOperation(Backend& backend, const Operation& operation,
                                                   const std::string& arithmetic,
                                                   const std::vector<int64_t>& elements) {
  if (elements.empty()) return std::nullopt;
  v1::OperationRecord record;
  record.set_arithmetic(arithmetic);
  if (ArithmeticNamed(arithmetic).same_bits == BitPromise::kOnOneArchitecture)
    record.set_architecture(backend.tensor_cores()->Architecture());
  const int64_t columns = OutputOf(operation).columns;
  for (const int64_t element : elements) {
    v1::Place& place = *record.add_places();
    place.set_row(element / columns);
    place.set_column(element % columns);
  }
  std::visit(Recorder(backend, record), operation);
  if (record.places().empty()) return std::nullopt;
  return record;
}

}  // namespace reprofarm
