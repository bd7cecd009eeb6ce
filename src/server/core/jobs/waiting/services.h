// --ready, --needs and --linger.
//
// A client is in line only while its service is ready, which the server knows from probes and never stores. A client
// that fails stays `running` for a few more probes, since it often notices a crash before berth does. Refunding a
// retry afterwards was rejected: by then `wait` would have returned, and its dependants would be cancelled.
#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

// Throws unless the batch's jobs can be clients of the job that it names.
void check_service_of(const JobTable& table, const Batch& batch, Strings& warnings);

// The same jobs, in line or not by what is known of their service.
Job following_service(const JobTable& table, Job jobs, const Batch& batch);

// How the waiting clients end, if their service has ended for good.
std::optional<JobEnd> end_for_lack_of_service(const JobTable& table, const Batch& batch);

// True if its last attempt, which has just ended, may have failed for lack of its service.
bool may_have_lacked_service(const Job& job, const Batch& batch);

void take_readiness(JobTable& table, const std::string& worker, const Readiness& readiness);

// Does what follows from the changes to services and their clients. It returns false if there were none.
bool review_services(JobTable& table);

// It completes a sentence such as "it is ...", for a service that runs.
std::string describe_readiness(const JobTable& table, const Job& service);

}  // namespace berth::core
