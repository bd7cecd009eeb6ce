#pragma once

#include "api/views.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {

// Queues a new job like each of those named: the same command, directory, environment and request, but a
// checkpoint directory of its own. The new jobs depend on each other as the old ones did, and on no other job but a
// parent. The answer has the new ids.
api::Changed rerun(JobTable& table, const Caller& caller, api::RerunRequest request);

}  // namespace berth::core
