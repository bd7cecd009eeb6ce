#pragma once

#include "base/ids.h"

namespace berth {

// Passes this process's standard input to a job, as fast as the job reads it, until either is done. It rides out a
// restart of the server or the worker.
void pass_input_to(JobId job);

}  // namespace berth
