#pragma once

#include <boost/describe/class.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.h"
#include "model/policy.h"

namespace berth {

BOOST_DEFINE_ENUM_CLASS(BackendKind, slurm, command, kubernetes)

// A [[pool]] of the config. A copy is stored with its allocations, which outlive its removal from there.
struct PoolSettings {
    std::string name;
    BackendKind backend = BackendKind::slurm;
    int max_workers = 1;
    int min_workers = 0;
    Millicpus millicpus = 1000;
    Bytes mem = 0;
    int gpus = 0;
    Bytes vram = 0;
    std::string gpu_model;
    Strings tags;
    std::optional<Duration> time;
    std::optional<Duration> min_remaining;
    Duration idle_timeout = 5min;
    Duration tick = 10s;
    Duration join_timeout = 5min;
    Duration command_timeout = 1min;
    WorkerChoice worker_choice = WorkerChoice::recently_idle;
    bool use_arrays = false;
    Strings sbatch_args;
    std::string setup;
    std::string program;  // where berth is on the workers; by default, where it is on the server
    Strings submit_command;
    Strings list_command;
    Strings cancel_command;
    std::string image;
    std::string kube_context;
    std::string kube_namespace;
    std::string pod_template;
    std::string pod_template_digest;

    // How long before its end an allocation stops its jobs, and how long a worker may take to come up.
    Duration wind_down() const { return std::min<Duration>(1min, time.value_or(10min) / 10); }
    Duration start_up() const { return wind_down(); }

    // What a job can count on of a new allocation.
    std::optional<Duration> usable_time() const {
        return time ? std::optional(*time - start_up() - wind_down()) : std::nullopt;
    }

    Duration least_remaining() const { return min_remaining.value_or(time.value_or(0s) / 2); }
};
BOOST_DESCRIBE_STRUCT(PoolSettings, (),
                      (name, backend, max_workers, min_workers, millicpus, mem, gpus, vram, gpu_model, tags, time,
                       min_remaining, idle_timeout, tick, join_timeout, command_timeout, worker_choice, use_arrays,
                       sbatch_args, setup, program, submit_command, list_command, cancel_command, image, kube_context,
                       kube_namespace, pod_template, pod_template_digest))

}  // namespace berth
