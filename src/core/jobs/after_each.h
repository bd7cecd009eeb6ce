#pragma once

#include "core/jobs/draft.h"
#include "core/jobs/table.h"

namespace berth::core {

// The batches of a submission with --after-each: one for each stretch of consecutive parents from one batch, whose
// sweep and snapshot it inherits.
std::vector<Draft> draft_after_each(const JobTable& table, const Caller& caller, const api::Submission& submission);

}  // namespace berth::core
