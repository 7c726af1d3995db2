#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/format/quantities.h"
#include "cli/commands/commands.h"
#include "cli/flags/bench_flags.h"
#include "cli/progress_line.h"
#include "model/checkpoint/named_model.h"
#include "report/json.h"
#include "report/table.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// The timings of every arithmetic on every shape. The first arithmetic is "ours".
class GemmTimings {
 public:
  GemmTimings(Backend& backend, std::vector<std::string> arithmetics,
              std::vector<WeightsShape> shapes, std::vector<int64_t> rows)
      : backend_(backend),
        arithmetics_(std::move(arithmetics)),
        shapes_(std::move(shapes)),
        rows_(std::move(rows)) {
    ProgressLine line;
    for (const WeightsShape& shape : shapes_) {
      auto& by_arithmetic = microseconds_.emplace_back();
      for (const std::string& arithmetic : arithmetics_) {
        line.Show(Cat("timing ", arithmetic, " on ", shape.n, 'x', shape.k));
        by_arithmetic.push_back(TimeGemms(backend, arithmetic, shape, rows_));
      }
    }
  }

  std::string AsText() const {
    Table details = {{"M", "N", "K", arithmetics_.front(), "of bandwidth", "of FP32 peak"}};
    Table summary = {{"M", "against", "geometric mean", "worst", "at N×K"}};
    for (size_t peer = 1; peer < arithmetics_.size(); ++peer) {
      details[0].insert(details[0].end(), {arithmetics_[peer], "our speed"});
    }
    for (size_t row = 0; row < rows_.size(); ++row) {
      for (size_t shape = 0; shape < shapes_.size(); ++shape)
        details.push_back(DetailLine(row, shape));
      for (size_t peer = 1; peer < arithmetics_.size(); ++peer) {
        const Summary all = Summarize(row, peer);
        summary.push_back({Cat(rows_[row]), arithmetics_[peer], FormatRatio(all.mean),
                           FormatRatio(all.worst), Cat(all.worst_shape.n, "×", all.worst_shape.k)});
      }
    }
    const bool has_summary = shapes_.size() > 1 && summary.size() > 1;
    return Cat(BenchHeading(backend_, ceilings_), FormatTable(details),
               has_summary ? "\n" + FormatTable(summary) : "");
  }

  std::string AsJson() const {
    Json json = BenchJson(backend_, ceilings_);
    json["rows"] = json["summary"] = Json::array();
    for (size_t row = 0; row < rows_.size(); ++row) {
      for (size_t index = 0; index < arithmetics_.size(); ++index) {
        for (size_t shape = 0; shape < shapes_.size(); ++shape) {
          json["rows"].push_back({{"m", rows_[row]},
                                  {"n", shapes_[shape].n},
                                  {"k", shapes_[shape].k},
                                  {"arithmetic", arithmetics_[index]},
                                  {"microseconds", microseconds_[shape][index][row]}});
        }
        if (index == 0) continue;
        const Summary all = Summarize(row, index);
        json["summary"].push_back({{"m", rows_[row]},
                                   {"against", arithmetics_[index]},
                                   {"mean_speed", all.mean},
                                   {"worst_speed", all.worst},
                                   {"worst_n", all.worst_shape.n},
                                   {"worst_k", all.worst_shape.k}});
      }
    }
    return JsonText(json);
  }

 private:
  // Summarises our speed relative to one peer's, over all shapes.
  struct Summary {
    double mean = 1;
    double worst = INFINITY;
    WeightsShape worst_shape;
  };

  double Speed(size_t row, size_t shape, size_t peer) const {
    return microseconds_[shape][peer][row] / microseconds_[shape][0][row];
  }

  Summary Summarize(size_t row, size_t peer) const {
    Summary all;
    for (size_t shape = 0; shape < shapes_.size(); ++shape) {
      const double speed = Speed(row, shape, peer);
      all.mean *= std::pow(speed, 1.0 / static_cast<double>(shapes_.size()));
      if (speed < all.worst) all.worst_shape = shapes_[shape];
      all.worst = std::min(all.worst, speed);
    }
    return all;
  }

  // The bandwidth is that of reading the weights once in BF16.
  std::vector<std::string> DetailLine(size_t row, size_t shape) const {
    const auto [n, k] = shapes_[shape];
    const double ours = microseconds_[shape][0][row];
    const double weights_per_microsecond = static_cast<double>(n * k) / ours;
    std::vector<std::string> line = {
        Cat(rows_[row]),
        Cat(n),
        Cat(k),
        FormatMicroseconds(ours),
        FormatShare(2 * weights_per_microsecond / ceilings_.bytes_per_microsecond),
        FormatShare(static_cast<double>(rows_[row]) * weights_per_microsecond /
                    ceilings_.fmas_per_microsecond)};
    for (size_t peer = 1; peer < arithmetics_.size(); ++peer) {
      line.insert(line.end(), {FormatMicroseconds(microseconds_[shape][peer][row]),
                               FormatRatio(Speed(row, shape, peer))});
    }
    return line;
  }

  Backend& backend_;
  std::vector<std::string> arithmetics_;
  std::vector<WeightsShape> shapes_;
  std::vector<int64_t> rows_;
  Ceilings ceilings_ = MeasureCeilings(backend_);
  std::vector<std::vector<std::vector<double>>> microseconds_;  // [shape][arithmetic][row count]
};

class BenchGemmCommand final : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "bench gemm",
        .summary = "Time products with BF16 weights beside the vendor's and the device's ceilings",
        .example = "reprofarm bench gemm --device cuda:0 --m 1,4096 --model seeded:llama-3.1-8b",
        .group_summary = "Time products or a whole model beside the vendor's arithmetics"};
  }

  void Declare(Flags& flags) override {
    bench_.Declare(flags);
    DeclareSizes(flags, "--m", "Rows of x", m_);
    DeclareSizes(flags, "--n", "Rows of w", n_);
    DeclareSizes(flags, "--k", "Columns of both", k_);
    flags.Texts("--model", "MODEL", "Take N and K from this model's linear layers; repeatable",
                models_);
  }

  ExitCode Run() override {
    const std::unique_ptr<Backend> backend = bench_.Open();
    const GemmTimings timings(*backend, bench_.ArithmeticsOn(*backend), Shapes(), m_);
    std::cout << (bench_.json() ? timings.AsJson() : timings.AsText());
    return ExitCode::kPass;
  }

 private:
  std::vector<WeightsShape> Shapes() const {
    std::vector<WeightsShape> shapes;
    for (const std::string& name : models_) {
      const NamedModel model = OpenNamedModel({.name = name, .needs_weights = false});
      const ModelConfig& config = model.description->config();
      const int64_t hidden = config.hidden;
      const int64_t width = config.experts.count > 0 ? config.experts.width : config.feed_forward;
      shapes.insert(shapes.end(), {{config.heads.QkvColumns(), hidden},
                                   {hidden, config.heads.queries * config.heads.size},
                                   {config.UpColumns(width), hidden},
                                   {hidden, width},
                                   {config.vocabulary, hidden}});
    }
    for (const int64_t n : models_.empty() ? n_ : std::vector<int64_t>()) {
      for (const int64_t k : k_) shapes.push_back({.n = n, .k = k});
    }
    return shapes;
  }

  BenchFlags bench_;
  std::vector<int64_t> m_ = {1, 8, 32, 128, 512};
  std::vector<int64_t> n_ = {4096};
  std::vector<int64_t> k_ = {4096};
  std::vector<std::string> models_;
};

}  // namespace

std::unique_ptr<Command> MakeBenchGemmCommand() { return std::make_unique<BenchGemmCommand>(); }

}  // namespace reprofarm
