#pragma once

#include "api/requests.h"

namespace berth::core {

struct Draft {
    Batch batch;                          // all but its request and time
    std::vector<std::string_view> lines;  // into the submission
    Strings warnings;
};

// Checks all that can be checked of a submission without the server's state.
// With `parents`, it has a job for each of those, and the submission's sweep is theirs.
Draft draft_batch(const api::Submission& submission, JobId first_id, std::optional<IdRange> parents = {});

// How many jobs it asks for. Its samples must have been drawn.
int64_t checked_size_of(const SweepRequest& request);

std::optional<PruneRule> prune_rule_for(const api::PruneRequest& request, int64_t jobs, Strings& warnings);

void check_snapshot(const Snapshot& snapshot);
// That code as the batch's jobs would run it. There is none if they are from another checkout.
std::optional<Edition> edition_for(const Batch& batch, Edition code);

// These throw if the text is past its limit, or could not be passed to a program.
void check_label(const std::string& label);
void check_arguments(const std::vector<RawText>& arguments);

// The limits hold for each job as it is launched, so here every placeholder counts as its longest value.
void check_filled_sizes(const std::vector<RawText>& texts, const std::vector<SweepAxis>& sweep);
std::vector<RawText> texts_to_fill(const Batch& batch, std::vector<RawText> overrides);

}  // namespace berth::core
