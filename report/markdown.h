// A run's report as Markdown, for CI job summaries.
#pragma once

#include <string>

#include "proto/report.pb.h"

namespace reprofarm {

// A summary in GitHub's and GitLab's Markdown, of a few screens at most.
std::string FormatMarkdown(const v1::Report& report);

}  // namespace reprofarm
