// One task: what its agent is told, and what its result counts for. Both are used inside the
// writer's transactions.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// A longer soak is leased in equal slices. Other runs get their turn in between, and a preemption
// costs one slice.
inline constexpr Duration kLongestSlice = std::chrono::minutes(2);

v1::Task DescribeTask(Store& store, const StoredRun& run, const StoredTask& task);

enum class Progression { kResent, kGoesOn, kOver };

// Sanitizes the result and stores it, once. The task is over unless it is to be tried again or has
// soak left.
Progression TakeResult(Store& store, const v1::SuiteCase& suite_case, StoredTask task,
                       v1::Result& result, Time now);

}  // namespace reprofarm
