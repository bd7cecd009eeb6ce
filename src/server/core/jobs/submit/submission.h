#pragma once

#include "api/views.h"
#include "server/core/jobs/submit/draft.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {

// All that can be done with a submission without the server's state, and so on any thread. Its drafts point into it.
struct CheckedSubmission {
    CheckedSubmission(api::Submission given);  // NOLINT(google-explicit-constructor)
    CheckedSubmission(const CheckedSubmission&) = delete;

    api::Submission submission;
    const std::string digest;
    std::vector<Draft> drafts;
};

struct Acceptance {
    JobId batch = 0;
    Strings warnings;
    std::optional<api::Submitted> dry_run;  // then nothing was stored, and this is the whole answer
};

// Accepts a batch whole, or throws and changes nothing.
Acceptance submit(JobTable& table, const Caller& caller, CheckedSubmission&& checked);

// What the submitter is told. Ask after the pass that follows the submit, which may have started the job.
api::Submitted answer_to(const JobTable& table, const Acceptance& acceptance);

// Applies typed resources to a request, with the checks that `submit` and `edit` share. Returns warnings.
Strings revise_request(const JobTable& table, const Caller& caller, const Resources& resources, Request& request);

// Throws if the batch would be given the checkpoints of another user's job.
void check_parents(const JobTable& table, const Batch& batch);

// A client's key for a request that it may repeat, made unique among users. Empty if it gave none.
std::string stored_key(const Caller& caller, const std::string& key);

// The batch that an earlier request with that key has made, if any. It throws unless that request had the same digest.
std::optional<JobId> earlier_batch_with(const JobTable& table, const std::string& key, const std::string& digest);

// Stores a batch that has passed every check. `jobs` is all of its jobs, and `lines` has a shell line for each, or
// none.
void accept(JobTable& table, const Caller& caller, const Batch& batch, const Context& context, const std::string& key,
            const std::vector<std::string_view>& lines, const Job& jobs);

}  // namespace berth::core
