// A line chart over runs, drawn on the server.
#pragma once

#include <map>
#include <string>

#include "dashboard/pages/template.h"

namespace reprofarm {

struct Chart {
  std::string title;
  std::string (*format)(double) = nullptr;
  // The values by series name, then by run. A value that is not above zero is left out.
  std::map<std::string, std::map<int64_t, double>> series;
  // The runs in which a driver had changed, and how.
  std::map<int64_t, std::string> marks;
};

// Returns the values for chart.html, or null if there is nothing to draw.
Values ChartValues(const Chart& chart);

}  // namespace reprofarm
