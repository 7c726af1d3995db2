// The evidence of a finding, which its page and a standalone report both show.
#pragma once

#include "dashboard/pages/template.h"
#include "proto/finding.pb.h"

namespace reprofarm {

// The values for evidence.html: a whole finding, with its differing bits drawn.
Values EvidenceValues(const v1::Finding& finding);

}  // namespace reprofarm
