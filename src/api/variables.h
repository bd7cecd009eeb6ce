// The environment variables that berth itself sets or reads.
#pragma once

#include "os/environment.h"

namespace berth::api {

// Lists, as K=V, the variables that berth set only because the submitter had not.
constexpr const char* defaulted_variable = "BERTH_DEFAULTED";

// Removes berth's secrets, and whatever it gave to a job that this process runs in. That job's port, for one, must
// not pass to the jobs that it submits.
void remove_own_variables(os::Environment& environment);

// This process's variables but those, as K=V.
std::vector<RawText> environment_to_submit();

}  // namespace berth::api
