#include "dashboard/pages/chart.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format/quantities.h"
#include "dashboard/pages/values.h"

namespace reprofarm {
namespace {

// The plot's edges, in the view box of chart.html.
constexpr double kLeft = 76;
constexpr double kRight = 780;
constexpr double kTop = 26;
constexpr double kBottom = 206;
constexpr int kIntervals = 4;
constexpr int kMostRunLabels = 10;
constexpr int kLineStyles = 6;

// The y axis. It goes from zero to a round number, or by powers of ten if the values lie far apart.
class Scale {
 public:
  Scale(double least, double most) : is_logarithmic_(most > 30 * least) {
    if (is_logarithmic_) {
      low_ = std::floor(std::log10(least));
      high_ = std::ceil(std::log10(most));
      return;
    }
    const double power = std::pow(10, std::floor(std::log10(most / kIntervals)));
    for (const double factor : {10.0, 5.0, 4.0, 3.0, 2.5, 2.0, 1.5, 1.0}) {
      if (factor * power * kIntervals >= most) step_ = factor * power;
    }
    high_ = step_ * kIntervals;
  }

  double Y(double value) const {
    const double share = ((is_logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_);
    return kBottom - (share * (kBottom - kTop));
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int i = 0; i <= std::lround((high_ - low_) / step_); ++i)
      ticks.push_back(is_logarithmic_ ? std::pow(10, low_ + i) : i * step_);
    return ticks;
  }

 private:
  bool is_logarithmic_;
  double low_ = 0;
  double high_ = 0;
  double step_ = 1;
};

// Absurd values are left out, since agents report the timings and may report anything.
bool IsDrawn(double value) { return value > 1e-6 && value < 1e15; }

}  // namespace

Values ChartValues(const Chart& chart) {
  std::set<int64_t> runs;
  std::set<double> values;
  for (const auto& [name, points] : chart.series) {
    for (const auto& [run, value] : points) {
      if (!IsDrawn(value)) continue;
      runs.insert(run);
      values.insert(value);
    }
  }
  if (runs.empty()) return nullptr;
  const Scale scale(*values.begin(), *values.rbegin());
  const auto x_of = [&](int64_t run) {
    const auto index = static_cast<double>(std::distance(runs.begin(), runs.find(run)));
    return kLeft + ((index + 0.5) * (kRight - kLeft) / static_cast<double>(runs.size()));
  };

  Values lines = Values::array();
  for (const auto& [name, points] : chart.series) {
    Values dots = Values::array();
    for (const auto& [run, value] : points) {
      if (!IsDrawn(value)) continue;
      dots.push_back({{"x", Fixed(x_of(run), 1)},
                      {"y", Fixed(scale.Y(value), 1)},
                      {"tip", Cat(name, " in run ", run, ": ", chart.format(value))}});
    }
    lines.push_back({{"name", name}, {"line_style", lines.size() % kLineStyles}, {"dots", dots}});
  }
  Values labels = Values::array();
  Values marks = Values::array();
  const size_t stride = (runs.size() + kMostRunLabels - 1) / kMostRunLabels;
  size_t runs_left = runs.size();
  for (const int64_t run : runs) {
    const std::string x = Fixed(x_of(run), 1);
    if (--runs_left % stride == 0) labels.push_back({{"x", x}, {"run", run}});
    if (const auto found = chart.marks.find(run); found != chart.marks.end())
      marks.push_back({{"x", x}, {"run", run}, {"text", found->second}});
  }
  const auto tick = [&](double value) {
    return Values{{"y", Fixed(scale.Y(value), 1)},
                  {"text", value == 0 ? "0" : chart.format(value)}};
  };
  return {{"title", chart.title},
          {"lines", lines},
          {"labels", labels},
          {"marks", marks},
          {"ticks", ListValues(scale.Ticks(), tick)}};
}

}  // namespace reprofarm
