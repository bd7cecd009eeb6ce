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

void take_readiness(JobTable& table, const std::string& worker, const Readiness& readiness);

// Does what follows from the changes to services and their clients. It returns false if there were none.
bool review_services(JobTable& table);

}  // namespace berth::core
