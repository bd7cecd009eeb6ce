#pragma once

#include <boost/describe/class.hpp>
#include <compare>
#include <string>

#include "base/enums.h"

namespace berth {

// Why a worker cannot take a job now. The names are public codes. A later one is closer to starting, so it
// speaks for the job when workers differ.
BOOST_DEFINE_ENUM_CLASS(Reason,
                        // never
                        host_pin, pool_pin, needs_terminal, missing_ability, missing_tag, no_user, no_gpus, device_pin,
                        gpu_model, card_unusable, too_few_cards, card_too_small, too_few_cpus, too_little_memory,
                        allocation_too_short, no_directory, no_runtime, no_image, setup_failed, gpu_opt_out,
                        service_elsewhere,
                        // later
                        worker_offline, draining, downtime, worker_fault, unhealthy, failing_there, card_doubted,
                        foreign_memory, job_limit, memory_busy, cpus_busy, cards_busy, reserved, preempting, quota,
                        throttled, measuring,
                        // of a job as a whole
                        no_workers, dependency, approval, hold, begin, max_failures, pool_pending, pool_full,
                        pool_paused, pool_backoff, too_few_workers, checkpoints_away, service,
                        // of a job that has its room
                        fetching_files)

template <>
inline constexpr bool gains_values<Reason> = true;

// A worker found out at launch that it cannot run a batch's jobs.
struct Refusal {
    std::string worker;
    std::string pool;  // the refusal stands for every worker of that pool
    Reason reason = Reason::no_directory;
    std::string detail;
    bool passes = false;  // It is forgiven after a pause, as a worker_fault always is.
    auto operator<=>(const Refusal&) const = default;
};
BOOST_DESCRIBE_STRUCT(Refusal, (), (worker, pool, reason, detail, passes))

}  // namespace berth
