// Which files of earlier jobs a job is given, and so keeps from being removed.
#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

// For {parent_dir}. It is the parent's own directory if that is on the part's disk and has the files of all ranks.
api::ParentDirectory parent_directory_for(const JobTable& table, const Job& job, const AttemptPart& part);

// For {parent_dirs}. It leaves out the jobs that have never run.
api::ParentDirectories parent_directories_for(const JobTable& table, const Batch& batch, const AttemptPart& part);

// Whether the job is to be given the checkpoints of the other one.
bool may_read_checkpoints(const Batch& batch, JobId job, JobId other);

// The workspaces in which the jobs before a snapshot job may have written, and the one that the job itself had on that
// worker before it got new code. That of the last to end comes first.
std::vector<api::ParentWorkspace> parent_workspaces_of(const JobTable& table, const Job& job, const AttemptPart& part);
bool may_inherit(const JobTable& table, const Job& job, const api::ParentWorkspace& workspace);

// The jobs in its --after whose workspaces it gets files from.
IdRanges parents_to_inherit_from(const JobTable& table, const Batch& batch);
std::optional<std::string> warning_on_removed_parents(const JobTable& table, const Batch& batch, IdRange jobs);

// The earlier jobs of the same user whose workspaces or checkpoint directories the batch needs: those that it inherits
// or resumes from, and those whose directories it names anywhere.
IdRanges jobs_whose_files_are_used_by(const JobTable& table, const Batch& batch, const Context& context,
                                      const std::vector<std::string_view>& lines);

// Notes that a workspace is about to be made, or that a job there has ended.
void note_workspace(JobTable& table, const Batch& batch, const AttemptPart& part);

}  // namespace berth::core
