// The farm's metrics, for Prometheus.
#pragma once

#include <string>

namespace reprofarm {

class FarmReader;

// Returns them in Prometheus's text format. The number of series grows with the suites, the kinds
// of device and the findings, and not with the fleet.
std::string RenderMetrics(FarmReader& reader, bool is_healthy);

}  // namespace reprofarm
