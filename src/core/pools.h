// The pools' round of poll, plan and act, and what they need to hear about their workers.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// Reads the stored pools, and brings them in line with the config.
void load_pools(State& state);
void follow_config(State& state);

// Asks for a listing of each pool that is due for one.
void poll_pools(State& state);
std::optional<Time> next_pool_deadline(const State& state);

// `last_output` is the end of what each ended allocation's worker wrote, by number.
void on_listing(State& state, const std::string& name, const pool::Listing& listing,
                const std::map<int64_t, std::string>& last_output);
void on_results(State& state, const std::string& name, const pool::Orders& orders, const pool::Results& results);

void resume_pool(State& state, const Caller& caller, const std::string& name);
void give_back_allocations(State& state);

// Each of these does nothing, or says no, for a worker that is in no pool.
std::optional<std::string> pool_objection_to(const State& state, const std::string& pool, const std::string& worker);
std::optional<sched::Lease> lease_of(const State& state, const Member& member);
bool pool_withholds_worker(State& state, const Member& member);
bool pool_needs_worker(const State& state, const Member& member);
void note_joined_worker(State& state, const Member& member);
void note_idle_worker(State& state, const Member& member);
void note_leaving_worker(State& state, const Member& member);
void note_silent_worker(State& state, const Member& member);

// "its allocation (Slurm job 812)", or "its machine".
std::string describe_host(State& state, const Member& member);

}  // namespace berth::core
