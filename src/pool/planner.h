// Pure decisions about one pool: its record, a listing, the demand and a time in; a changed record and orders out.
#pragma once

#include <set>

#include "pool/backend.h"

namespace berth::pool {

struct Departure {
    Allocation allocation;
    Fate fate = Fate::completed;
    std::string cause;
};

// Takes in a listing, and returns the allocations that are over. A worker in `connected` is alive whatever it says.
std::vector<Departure> observe(PoolRecord& record, const std::vector<Listed>& listing,
                               const std::set<int64_t>& connected, Time now);

// What was rented under settings that made another kind of worker is given back, once it has finished its jobs.
void take_settings(PoolRecord& record, const PoolSettings& settings);

// The further workers that the queue would fill.
struct Need {
    int workers = 0;
    std::vector<int> gangs;  // how many of those each gang needs at once
    int top_up = 0;  // how many a gang needs beside the live ones, since max_workers leaves no room for all anew
};

struct Orders {
    int64_t first_new = 0;
    int new_count = 0;
    std::vector<int> new_gangs;  // their sizes; they are the first of the new workers
    Strings cancel_if_pending;
    Strings give_back;

    bool empty() const { return new_count == 0 && cancel_if_pending.empty() && give_back.empty(); }
};

// Enters its intentions in the record, which must be on disk before the orders are carried out.
Orders plan(PoolRecord& record, const Need& need, int64_t next_number, Time now);

struct Results {
    Submitted submitted;
    std::optional<Trouble> cancel_trouble;
};

Results carry_out(const Orders& orders, Backend& backend);
void record_results(PoolRecord& record, const Orders& orders, const Results& results, Time now);

// Failures lead to a growing back-off, and then to a pause.
void record_failure(PoolRecord& record, const std::string& message, bool after_joining, Time now);
void record_join(PoolRecord& record, int64_t number, Time now);
void clear_failures(PoolRecord& record);

// How many more workers than its live ones the pool could have.
int vacancies(const PoolRecord& record);
int vacancies_once_resumed(const PoolRecord& record);

}  // namespace berth::pool
