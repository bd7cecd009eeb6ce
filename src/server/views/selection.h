// Which jobs a list or a command is about.
#pragma once

#include "server/core/state.h"
#include "server/views/page_budget.h"

namespace berth::views {

struct Selection {
    bool all = false;  // else the unfinished, and those whose batch has ended within `since`
    Duration since = 24h;
    std::optional<IdRanges> ids;
    std::vector<JobState> states;
    std::string user;
    std::string project;
    std::string
        host;  // It takes the jobs that run or last ran on that worker, and those that wait and are pinned to it.
    std::string name;    // a pattern as in a shell
    std::string search;  // words, in any letter case: each is in the name, project, command or sweep, or is KEY=VALUE
    JobId from = 1;
    int64_t limit = 1000;
    bool newest_first = false;  // of the batches, from the one that holds `from`; a batch's own jobs stay in order

    // A plain `ls` shows only the last few batches that have ended. One that looks for something shows them all.
    bool is_plain() const {
        return !all && !ids && since == Selection().since && states.empty() && user.empty() && project.empty() &&
               host.empty() && name.empty() && search.empty();
    }
};

// Gives `visit` the selected ids of each batch, whatever their states, until it says that the page is full. Returns
// the id to go on from, if there may be more. A page can be empty and still have a next one.
std::optional<JobId> each_selected(const core::State& state, const Selection& selection, PageBudget& budget,
                                   const std::function<bool(const Batch&, const IdRanges&)>& visit);

// Where the list goes on after that job of the batch.
std::optional<JobId> id_after(const core::State& state, const Selection& selection, const Batch& batch, JobId id);

// Gives `visit` each job that is in one of the states, as part of its run, until it says that the page is full, as it
// must after `room` jobs. Returns the job that has filled the page.
std::optional<JobId> each_job_in(const core::State& state, const IdRanges& ranges, const std::vector<JobState>& states,
                                 int64_t room, const std::function<bool(const Job& run, JobId)>& visit);

// Gives `visit` each selected job, as part of its run, until the limit is reached or `visit` has spent the budget.
// Returns the id to go on from, if there may be more.
std::optional<JobId> each_selected_job(const core::State& state, const Selection& selection, PageBudget& budget,
                                       const std::function<void(const Batch&, const Job& run, JobId)>& visit);

// A page of the ids alone, also by their states.
IdRanges selected_ids(const core::State& state, const Selection& selection, std::optional<JobId>& next);

}  // namespace berth::views
