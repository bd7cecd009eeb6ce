// What the state of a service means for a job that needs it. services.h acts on that.
#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

bool starts_again_if_needed(const JobTable& table, const Job& service);

// The same jobs, in line or not by what is known of their service.
Job following_service(const JobTable& table, Job jobs, const Batch& batch);

// How the waiting clients end, if their service has ended for good.
std::optional<JobEnd> end_for_lack_of_service(const JobTable& table, const Batch& batch);

// True if its last attempt, which has just ended, may have failed for lack of its service.
bool may_have_lacked_service(const Job& job, const Batch& batch);

// It completes a sentence such as "it is ...", for a service that runs.
std::string describe_readiness(const JobTable& table, const Job& service);

}  // namespace berth::core
