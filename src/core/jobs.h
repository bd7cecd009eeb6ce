// The job table. Every change of a job goes through update(), which keeps the store, the scheduler, the indexes and
// the event record in step.
#pragma once

#include <functional>

#include "core/state.h"

namespace berth::core {

// What the event record says of a change. With no kind, the new state is recorded, if there is one.
struct Note {
    std::string actor;
    std::string kind;
    std::string detail;
};

std::optional<Job> find_job(State& state, JobId id);

// The job, if this launch is the one that it is running on that worker. A report about any other changes nothing.
std::optional<Job> job_running(State& state, LaunchId launch, const std::string& worker);

// Throws if there is no such job.
Job get_job(State& state, JobId id);
void require_known_ids(State& state, const IdRanges& ranges);

std::shared_ptr<const Batch> batch_of(State& state, JobId batch);

// Visits the runs within `ids` that are in one of `states`, in order. `visit` may change the run that it is given.
void each_run(State& state, IdRange ids, const std::vector<JobState>& states,
              const std::function<void(const Job&)>& visit);
void each_unfinished_run(State& state, IdRange ids, const std::function<void(const Job&)>& visit);

sched::Shape shape_of(const Job& job, const Batch& batch);

void add_batch(State& state, const Batch& batch, const Context& context, const std::string& key, const Job& jobs);

// `before` is a run, or part of one, as it is stored now.
void update(State& state, const Job& before, const Job& after, const Note& note = {});

void set_refusals(State& state, JobId batch, std::vector<Refusal> refusals);

void record_event(State& state, const Note& note, std::optional<IdRange> ids = {});

// Rebuilds the indexes from the store. The workers must be known already.
void load_jobs(State& state);

std::map<std::string, int64_t> by_name(const Tally& tally);

// The same job, ended.
Job ended(Job job, JobState state, JobEnd end);

}  // namespace berth::core
