#include "pool/backends.h"
#include "pool/slurm_output.h"

#include "model/card_mask.h"
#include "os/spawn.h"

namespace berth::pool {
namespace {

// berth's own commands of these names are links to its binary.
std::string without_own_commands(const std::string& search_path) {
    Strings directories = split(search_path, ":");
    std::erase_if(directories, [](const os::Path& directory) {
        std::error_code error;
        const os::Path program = canonical(directory / "sbatch", error);
        return program.filename().string().starts_with("berth") || equivalent(program, os::running_executable, error);
    });
    return join(directories, ":");
}

// These would filter, redirect or reshape the commands, or pass the server's own allocation on to its workers.
os::Environment without_slurm_settings(os::Environment environment) {
    os::Environment kept;
    for (const char* name : {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}) kept.insert(environment.extract(name));
    os::remove_matching(environment, {"SQUEUE_*", "SCANCEL_*", "SBATCH_*", "SCONTROL_*", "SLURM_*", "SLURMD_*",
                                      "SRUN_*", "PMIX_*", "PMI_*", mask_variable});
    environment.merge(kept);
    if (environment.contains("PATH")) environment["PATH"] = without_own_commands(environment["PATH"]);
    return environment;
}

os::CommandResult run_slurm(Strings argv, const os::Environment& environment, std::string_view input,
                            Duration timeout) {
    const auto program = os::find_program(argv.at(0), os::lookup(environment, "PATH").value_or("/usr/bin:/bin"));
    if (!program) return {.exit_code = 127, .err = fmt::format("cannot run {}: {}", argv[0], errno_text(ENOENT))};
    argv[0] = *program;
    return os::run_command(argv, environment, input, timeout);
}

// A limit on the number of submitted jobs passes as others end, whether it is the user's, a group's or the cluster's.
Trouble trouble_with(const os::CommandResult& result) {
    const std::string message = result.complaint();
    return {message,
            result.timed_out || mentions_any(message, {"Unable to contact", "timed out", "Zero Bytes", "temporarily",
                                                       "MaxSubmit", "GrpSubmit", "job queue full"})};
}

// A job that has started or ended meanwhile is no trouble: the next listing shows it.
std::optional<Trouble> trouble_unless_too_late(const os::CommandResult& result) {
    if (result.ok()) return std::nullopt;
    const Trouble trouble = trouble_with(result);
    const bool is_too_late = mentions_any(
        trouble.message, {"Invalid job id", "already finished", "already completing", "no longer pending"});
    return is_too_late && !trouble.passing ? std::nullopt : std::optional(trouble);
}

// Without an id, it enters the trouble in `submitted`.
std::optional<std::string> id_from(const os::CommandResult& result, Submitted& submitted) {
    auto id = result.ok() ? parse_sbatch(result.out) : std::nullopt;
    if (!id) submitted.trouble = trouble_with(result);
    if (!id && result.ok()) submitted.trouble = {"sbatch printed no job id: " + result.complaint(), true};
    return id;
}

class SlurmBackend : public Backend {
public:
    SlurmBackend(PoolSettings settings, Site site)
        : settings_(std::move(settings)),
          site_(std::move(site)),
          environment_(without_slurm_settings(site_.environment)) {}

    Submitted submit(int64_t first, int count) override {
        Submitted submitted;
        const int at_once = settings_.use_arrays ? count : 1;
        for (int done = 0; done < count && !submitted.trouble; done += at_once) {
            const auto id = id_from(sbatch_singles(first + done, at_once, "--parsable"), submitted);
            for (int task = 0; id && task < at_once; ++task) {
                submitted.ids.push_back(settings_.use_arrays ? fmt::format("{}_{}", *id, task) : *id);
            }
        }
        return submitted;
    }

    // srun starts a worker on each node. It gives them their script as input, which keeps `setup` out of `ps`.
    Submitted submit_together(int64_t first, int count) override {
        const std::string on_each_node =
            "export SLURM_JOB_GPUS=${SLURM_STEP_GPUS-}\n" + script_for(first, "SLURM_NODEID");
        const std::string script = fmt::format(
            R"sh(#!/bin/bash
exec >>{} 2>&1
exec srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --whole --cpu-bind=none --mpi=none --export=ALL \
    --input=all --kill-on-bad-exit=0 --wait=0 /bin/bash -c 'eval "$(cat)"' <<<{}
)sh",
            shell_quote(site_.output_file(first).string()), shell_quote(on_each_node));
        const Strings options{"--parsable", fmt::format("--nodes={}", count), fmt::format("--ntasks={}", count),
                              "--ntasks-per-node=1"};
        Submitted submitted;
        if (const auto id = id_from(sbatch(fmt::format("{}x{}", first, count), options, script), submitted))
            submitted.ids.assign(static_cast<size_t>(count), *id);
        return submitted;
    }

    Listing list() override {
        const auto result =
            run("squeue", {"--me", "--all", "--array", "--noheader", "--states=all", "--format=%i|%K|%T|%r|%j"});
        if (!result.ok()) return {.trouble = trouble_with(result)};
        return {parse_squeue(result.out, name_prefix(settings_, site_))};
    }

    std::optional<Trouble> cancel(const Strings& ids, bool only_pending) override {
        ensure(!ids.empty() && !contains(ids, ""), "scancel is given ids, without which it cancels everything");
        if (!only_pending) return trouble_unless_too_late(run("scancel", ids));
        for (const auto& id : ids) {
            if (auto trouble = cancel_if_pending(id)) return trouble;
        }
        return std::nullopt;
    }

    os::CommandResult sbatch_singles(int64_t first, int count, const char* mode) const {
        Strings options{mode};
        if (settings_.use_arrays) options.push_back(fmt::format("--array=0-{}", count - 1));
        return sbatch(std::to_string(first), options, script_for(first, "SLURM_ARRAY_TASK_ID"));
    }

private:
    // The worker's number is `first` plus that variable.
    std::string script_for(int64_t first, const char* variable) const {
        return worker_script(
            settings_, site_,
            fmt::format("number=$(({} + ${{{}:-0}}))\njoin={}\nexec >>{}/\"$number\".out 2>&1", first, variable,
                        shell_quote(site_.join_file().string()), shell_quote(site_.directory.string())));
    }

    os::CommandResult sbatch(const std::string& name, const Strings& options, const std::string& script) const {
        Strings argv{"sbatch", "--nodes=1", "--ntasks=1",
                     fmt::format("--cpus-per-task={}", settings_.millicpus / 1000)};
        if (settings_.mem > 0) argv.push_back(fmt::format("--mem={}M", (settings_.mem + mebibyte - 1) / mebibyte));
        if (settings_.time) {
            argv.push_back(fmt::format("--time={}", std::chrono::ceil<std::chrono::minutes>(*settings_.time).count()));
        }
        const bool names_gpus = std::ranges::any_of(settings_.sbatch_args, [](const std::string& argument) {
            return os::matches_any(argument, {"--gres", "--gres=*", "--gpus*", "-G*"});
        });
        if (settings_.gpus > 0 && !names_gpus) argv.push_back(fmt::format("--gres=gpu:{}", settings_.gpus));
        // A later option wins: the user's may change the shape, but not how berth finds its jobs.
        std::ranges::copy(settings_.sbatch_args, std::back_inserter(argv));
        std::ranges::copy(options, std::back_inserter(argv));
        argv.insert(argv.end(), {"--no-requeue", "--output=/dev/null", "--chdir=/",
                                 "--job-name=" + name_prefix(settings_, site_) + name});
        return run_slurm(argv, environment_, script, settings_.command_timeout);
    }

    // A filtered scancel is not atomic, and on an array's task it takes every pending task. A hold cures both: the
    // job can no longer start, and the task gets a record of its own. If it had started, the release undoes the hold.
    std::optional<Trouble> cancel_if_pending(const std::string& id) const {
        const auto held = run("scontrol", {"hold", id});
        if (!held.ok()) {
            const auto trouble = trouble_unless_too_late(held);
            return trouble && !trouble->passing ? cancel_without_hold(id) : trouble;
        }
        const auto trouble = trouble_unless_too_late(run("scancel", {"--state=PENDING", id}));
        return trouble ? trouble : trouble_unless_too_late(run("scontrol", {"release", id}));
    }

    // Some sites' plugins refuse every change to a job, a hold too. The job may then start between the look and the
    // cancel. That costs no work, since the server gives no job to a worker that it has chosen to cancel.
    std::optional<Trouble> cancel_without_hold(const std::string& id) const {
        const auto look = run("squeue", {"--array", "--noheader", "--jobs", id, "--format=%T"});
        return trouble_unless_too_late(contains(split(look.out, "\n"), "PENDING") ? run("scancel", {id}) : look);
    }

    // Jobs that sbatch_args send to another cluster must be looked for there.
    os::CommandResult run(const char* program, const Strings& arguments) const {
        Strings argv{program};
        const Strings& given = settings_.sbatch_args;
        for (size_t i = 0; i < given.size(); ++i) {
            const bool follows_flag = i > 0 && contains(Strings{"-M", "--cluster", "--clusters"}, given[i - 1]);
            if (follows_flag || os::matches_any(given[i], {"-M*", "--cluster", "--cluster=*", "--clusters*"})) {
                argv.push_back(given[i]);
            }
        }
        std::ranges::copy(arguments, std::back_inserter(argv));
        return run_slurm(argv, environment_, "", settings_.command_timeout);
    }

    PoolSettings settings_;
    Site site_;
    os::Environment environment_;
};

// Slurm before 23.02 does not put the end in the environment.
std::optional<int64_t> end_of_own_job(const os::Environment& environment) {
    const auto value = [&](const char* name) { return os::lookup(environment, name).value_or(""); };
    if (const auto end = to_integer(value("SLURM_JOB_END_TIME"))) return end;
    const std::string task = value("SLURM_ARRAY_TASK_ID");
    const std::string id = task.empty() ? value("SLURM_JOB_ID") : value("SLURM_ARRAY_JOB_ID") + "_" + task;
    if (id.empty()) return std::nullopt;
    os::Environment clean = without_slurm_settings(environment);
    clean["SLURM_TIME_FORMAT"] = "%s";
    return to_integer(trim(run_slurm({"squeue", "--noheader", "--jobs", id, "--format=%e"}, clean, "", 20s).out));
}

std::optional<Trouble> try_submit(const PoolSettings& settings, const Site& site) {
    const auto result = SlurmBackend(settings, site).sbatch_singles(0, 1, "--test-only");
    return result.ok() ? std::nullopt : std::optional(trouble_with(result));
}

Grant slurm_grant(const os::Environment& environment) {
    const auto number = [&](const char* name) { return to_integer(os::lookup(environment, name).value_or("")); };
    // With no mask, Slurm has granted no card, whatever the node has.
    Grant grant{.may_use_cards = environment.contains(mask_variable)};
    const auto cpus = number("SLURM_CPUS_ON_NODE");
    if (cpus) grant.millicpus = 1000 * *cpus;
    if (const auto each = number("SLURM_MEM_PER_CPU"); each > 0 && cpus) grant.mem = *each * *cpus * mebibyte;
    if (const auto all = number("SLURM_MEM_PER_NODE"); all > 0) grant.mem = *all * mebibyte;
    if (const auto end = end_of_own_job(environment)) grant.ends_at = Time(std::chrono::seconds(*end));
    return grant;
}

}  // namespace

BackendType slurm_backend() {
    return {.make = make_backend<SlurmBackend>,
            .allocation_name = "Slurm job",
            .own_grant = slurm_grant,
            .check = try_submit,
            .check_passed = "sbatch --test-only accepts its request",
            .has_machines_like_this_one = true};
}

}  // namespace berth::pool
