// What a worker is sent to run one part of a job.
#pragma once

#include "core/jobs/table.h"

namespace berth::core {

// Sends the part of that rank of the job's latest attempt.
void send_launch(JobTable& table, const Job& job, int rank);

}  // namespace berth::core
