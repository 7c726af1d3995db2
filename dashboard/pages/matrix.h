// The table of digests, by case and architecture, that a run's page and a device's page show.
#pragma once

#include <vector>

#include "dashboard/lookups.h"
#include "dashboard/pages/template.h"

namespace reprofarm {

// The values for matrix.html: these cases of the report, as far as the filter admits them.
Values MatrixValues(const v1::Report& report, const std::vector<const v1::CaseReport*>& cases,
                    const CaseFilter& filter);

}  // namespace reprofarm
