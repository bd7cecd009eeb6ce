#pragma once

#include "api/requests.h"

namespace berth::core {

struct Draft {
    Batch batch;                          // all but its request and time
    std::vector<std::string_view> lines;  // into the submission
    Strings warnings;
};

// Checks all that can be checked of a submission without the server's state.
Draft draft_batch(const api::Submission& submission, JobId first_id);

}  // namespace berth::core
