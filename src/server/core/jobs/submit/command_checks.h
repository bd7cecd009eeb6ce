// What can be told of a submission's commands before they run: which would go wrong, and which were probably meant
// otherwise.
#pragma once

#include "api/requests.h"

namespace berth::core {

// A shell line for each job. It throws, with its number, at one that cannot be a job by itself.
std::vector<std::string_view> lines_of_job_list(std::string_view text);

// Throws if a sweep value would be run as code.
void check_sweep_values(const Batch& batch);

// The placeholders in the texts, or in a submission's command and --env.
std::set<std::string> keys_used_by(const std::vector<RawText>& texts);
std::set<std::string> keys_used_by(const api::Submission& submission);

// Notes whether the batch uses {parent_dir} and {parent_dirs}, given the placeholders in more of its texts.
void note_use_of_parents(Batch& batch, const std::set<std::string>& keys);

// Warnings of what berth takes as it was typed, although that is seldom what was meant.
Strings slips_in(const api::Submission& submission, const Batch& batch, const std::vector<std::string_view>& lines);

}  // namespace berth::core
