#include <iostream>
#include <nlohmann/json.hpp>

#include "base/format/printable.h"
#include "base/format/quantities.h"
#include "cli/commands/commands.h"
#include "cli/flags/bench_flags.h"
#include "cli/progress_line.h"
#include "model/checkpoint/named_model.h"
#include "model/engine/model_bench.h"
#include "proto/cases/case.h"
#include "report/json.h"
#include "report/table.h"

namespace reprofarm {
namespace {

struct ModelSpeed {
  std::string arithmetic;
  ModelWork work;
  ModelTimings timings;
  int64_t streamed_layers = 0;
};

// The rows of one batch size. The first is "ours".
using BatchSpeeds = std::vector<ModelSpeed>;

std::string Gigabytes(int64_t bytes) { return Fixed(1e-9 * static_cast<double>(bytes), 2) + " GB"; }

std::string FormatGroups(const std::vector<BatchSpeeds>& groups, const Ceilings& ceilings) {
  std::vector<std::vector<std::string>> table = {{"batch", "arithmetic", "in all", "our speed",
                                                  "prefill", "a step", "our speed", "of bandwidth",
                                                  "digests", "weights", "cache", "peak"}};
  for (const BatchSpeeds& group : groups) {
    const ModelTimings& ours = group.front().timings;
    for (const auto& [arithmetic, work, timings, streamed_layers] : group) {
      const double read_rate =
          static_cast<double>(timings.step_weight_bytes) / timings.step_microseconds;
      table.push_back({Cat(work.batch), arithmetic + (streamed_layers > 0 ? " (streams)" : ""),
                       FormatMicroseconds(timings.microseconds),
                       FormatRatio(timings.microseconds / ours.microseconds),
                       FormatMicroseconds(timings.prefill_microseconds),
                       FormatMicroseconds(timings.step_microseconds),
                       FormatRatio(timings.step_microseconds / ours.step_microseconds),
                       FormatShare(read_rate / ceilings.bytes_per_microsecond),
                       FormatShare(timings.digest_microseconds / timings.microseconds, 1),
                       Gigabytes(timings.weight_bytes), Gigabytes(timings.cache_bytes),
                       Gigabytes(timings.peak_bytes)});
    }
  }
  return FormatTable(table);
}

nlohmann::ordered_json GroupsAsJson(const std::vector<BatchSpeeds>& groups) {
  nlohmann::ordered_json rows = nlohmann::ordered_json::array();
  for (const BatchSpeeds& group : groups) {
    for (const auto& [arithmetic, work, timings, streamed_layers] : group) {
      rows.push_back({{"arithmetic", arithmetic},
                      {"batch", work.batch},
                      {"prompt_tokens", work.prompt_tokens},
                      {"new_tokens", work.new_tokens},
                      {"microseconds", timings.microseconds},
                      {"prefill_microseconds", timings.prefill_microseconds},
                      {"step_microseconds", timings.step_microseconds},
                      {"digest_microseconds", timings.digest_microseconds},
                      {"step_weight_bytes", timings.step_weight_bytes},
                      {"weight_bytes", timings.weight_bytes},
                      {"cache_bytes", timings.cache_bytes},
                      {"peak_bytes", timings.peak_bytes},
                      {"streamed_layers", streamed_layers}});
    }
  }
  return rows;
}

class BenchModelCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "bench model",
            .summary = "Time a whole model under each arithmetic",
            .example = "reprofarm bench model --device cuda:0 --batch 1,32"};
  }

  void Declare(Flags& flags) override {
    bench_.Declare(flags);
    flags.Text("--model", "MODEL",
               "(default: seeded:llama-3.1-8b on a GPU, seeded:smollm2-135m on a CPU)", model_);
    DeclareSizes(flags, "--batch", "Sequences decoded together", batches_);
    flags.Integer("--prompt-tokens", "Of each sequence (default: 512 on a GPU, 64 on a CPU)",
                  prompt_tokens_, 1, kMaxNewTokens);
    flags.Integer("--new-tokens", "Of each sequence (default: 256 on a GPU, 32 on a CPU)",
                  new_tokens_, 2, kMaxNewTokens);
  }

  ExitCode Run() override {
    const std::unique_ptr<Backend> backend = bench_.Open();
    const bool is_gpu = backend->info().is_gpu;
    if (model_.empty()) model_ = is_gpu ? "seeded:llama-3.1-8b" : "seeded:smollm2-135m";
    if (prompt_tokens_ == 0) prompt_tokens_ = is_gpu ? 512 : 64;
    if (new_tokens_ == 0) new_tokens_ = is_gpu ? 256 : 32;
    const Ceilings ceilings = MeasureCeilings(*backend);
    const std::vector<BatchSpeeds> groups = Measure(*backend, bench_.ArithmeticsOn(*backend));
    if (bench_.json()) {
      nlohmann::ordered_json json = BenchJson(*backend, ceilings);
      json["decoder"] = model_;
      json["rows"] = GroupsAsJson(groups);
      std::cout << JsonText(json);
    } else {
      std::cout << Cat(BenchHeading(*backend, ceilings), Printable(model_), ", ", prompt_tokens_,
                       " prompt and ", new_tokens_, " new tokens\n",
                       FormatGroups(groups, ceilings));
    }
    return ExitCode::kPass;
  }

 private:
  std::vector<BatchSpeeds> Measure(Backend& backend,
                                   const std::vector<std::string>& arithmetics) const {
    ProgressLine line;
    const NamedModel named = OpenNamedModel({.name = model_, .progress = line.AsProgress()});
    std::vector<BatchSpeeds> groups(batches_.size());
    for (const std::string& arithmetic : arithmetics) {
      DeviceModel model(backend, named.source, arithmetic);
      for (size_t i = 0; i < batches_.size(); ++i) {
        const ModelWork work{
            .batch = batches_[i], .prompt_tokens = prompt_tokens_, .new_tokens = new_tokens_};
        const std::string status = Cat("timing ", arithmetic, " at batch ", work.batch);
        const ModelTimings timings =
            TimeModel(model, work, [&](std::string_view, int64_t, int64_t) { line.Show(status); });
        groups[i].push_back({arithmetic, work, timings, model.StreamedLayers()});
      }
    }
    return groups;
  }

  BenchFlags bench_;
  std::string model_;
  std::vector<int64_t> batches_ = {1};
  int64_t prompt_tokens_ = 0;
  int64_t new_tokens_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeBenchModelCommand() { return std::make_unique<BenchModelCommand>(); }

}  // namespace reprofarm
