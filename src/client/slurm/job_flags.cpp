#include "client/slurm/job_flags.h"

#include "client/flags/submission.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/job_variables.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/job_ids.h"
#include "client/slurm/nodes.h"
#include "client/slurm/own_flags.h"
#include "client/slurm/syntax/job_array.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/values.h"
#include "net/credentials.h"
#include "os/machine.h"

namespace berth::slurm {
namespace {

// The server matches a name as a pattern, and in any letter case.
IdRanges unfinished_namesakes(Client& client, const std::string& name) {
    IdRanges ids;
    each_submission(client, {{"mine", "true"}, {"state", "held,queued,running"}}, [&](const Submission& submission) {
        if (submission.row.job.name == name) ids.push_back(submission.ids());
    });
    return ids;
}

NamedJobs awaited_jobs(Client& client, const std::string& id) {
    auto jobs = find_jobs(client, id, BareId::whole_array);
    if (!jobs) fail(Fault::refused, "Job dependency problem: there is no job {}", id);
    return std::move(*jobs);
}

void follow_each_task(const NamedJobs& parents, const Arguments& options, Arguments& flags) {
    const auto& array = parents.submission.array;
    if (!options.has("array") || !array || array->tasks() != JobArray(options.value("array").value()).tasks() ||
        flags.has("after-each"))
        fail(Fault::refused, "berth honours --dependency=aftercorr only between two arrays with the same task ids");
    flags.options.erase("count");
    flags.options["after-each"] = {format_ids({parents.submission.ids()})};
}

const std::map<std::string, std::string>& flags_of_dependencies() {
    static const std::map<std::string, std::string> flags{
        {"after", "after-start"}, {"afterok", "after"}, {"afternotok", "after-failure"}, {"afterany", "after-any"}};
    return flags;
}

// Adds --after and its kin to `flags`, for the --dependency in `options`.
void add_dependencies(Client& client, const Arguments& options, Arguments& flags) {
    const std::string given = options.value("dependency").value_or("");
    if (contains(given, '?')) fail(Fault::refused, "berth cannot honour a --dependency on any one of several, with ?");
    for (const std::string& term : split(given, ",")) {
        Strings ids = split(term, ":");
        if (ids.empty()) continue;
        if (to_integer(ids[0].substr(0, 1))) ids.insert(ids.begin(), "afterany");
        const std::string type = lower(ids[0]);
        ids.erase(ids.begin());
        if (type == "singleton") {
            const IdRanges namesakes = unfinished_namesakes(client, options.value("job-name").value());
            if (!namesakes.empty()) flags.options["after-any"].push_back(format_ids(namesakes));
            continue;
        }
        const auto kind = flags_of_dependencies().find(type);
        if (kind == flags_of_dependencies().end() && type != "aftercorr")
            fail(Fault::refused,
                 "berth cannot honour --dependency={}; it has after, afterok, afternotok, afterany, aftercorr and "
                 "singleton",
                 type);
        if (ids.empty()) fail(Fault::refused, "Job dependency problem: {} names no job", term);
        for (const std::string& id : ids) {
            if (contains(id, '+') && !id.ends_with("+0"))
                fail(Fault::refused, "berth cannot honour the delay in --dependency={}", term);
            const NamedJobs jobs = awaited_jobs(client, id.substr(0, id.find('+')));
            type == "aftercorr" ? follow_each_task(jobs, options, flags)
                                : flags.options[kind->second].push_back(format_ids(jobs.ids));
        }
    }
}

class Translation {
public:
    Translation(Client& client, Arguments& options, Strings& without_effect)
        : client_(client), options_(options), without_effect_(without_effect), layout_(layout_of(options)) {}

    Arguments run(const Arguments& own_flags) {
        check_what_the_job_will_read();
        translate_size();
        translate_timing();
        translate_partition();
        translate_constraint();
        translate_hosts();
        if (const auto array = options_.value("array")) translate_array(JobArray(*array));
        set("name", options_.value("job-name").value());
        add_dependencies(client_, options_, flags_);
        // The same script can so ask Slurm for a card, and berth for a part of one.
        if (own_flags.has("vram") && layout_.cards.count <= 1) flags_.options.erase("gpus");
        for (const auto& [name, values] : own_flags.options) {
            if (!name.starts_with("after")) flags_.options.erase(name);
            std::ranges::copy(values, std::back_inserter(flags_.options[name]));
        }
        if (options_.has("exclusive")) take_whole_nodes(own_flags);
        return flags_;
    }

private:
    template <class Value>
    void set(const char* flag, const Value& value) {
        flags_.options[flag] = {fmt::format("{}", value)};
    }

    void check_what_the_job_will_read() const {
        options_.parsed("signal", parse_time_warning);
        const std::string mode = lower(options_.value("open-mode").value_or("append"));
        if (!mode.starts_with('a') && !mode.starts_with('t'))
            fail(Fault::usage, "--open-mode takes append or truncate");
    }

    void translate_size() {
        // Even for one node, it gives the job the address that its tasks meet at.
        set("nodes", layout_.nodes);
        options_.options["nodes"] = flags_.options["nodes"];
        set("cpus", layout_.cpus);
        if (layout_.mem > 0) set("mem", fmt::format("{}B", layout_.mem));
        if (layout_.cards.count > 0) set("gpus", layout_.cards.count);
        if (layout_.cards.percent > 0) set("gpus", layout_.cards.percent / 100.0);
        if (flags_.has("gpus") && !layout_.cards.model.empty()) set("gpu-model", layout_.cards.model);
    }

    void translate_timing() {
        if (const auto limit = options_.parsed("time", parse_time_limit))
            set("time", *limit ? fmt::format("{}s", **limit / 1s) : "none");
        if (const auto begin = options_.parsed("begin", translate_begin)) set("begin", *begin);
        if (options_.has("hold")) set("hold", "true");
        if (options_.has("requeue")) set("preemptible", "true");
        if (const auto priority = options_.value("priority")) set("priority", *priority);
        if (options_.value("nice") == "") options_.options["nice"] = {"100"};
        if (const auto nice = options_.integer("nice", -1'000'000, 1'000'000)) set("priority", -*nice);
        if (equal_ignoring_case(options_.value("kill-on-invalid-dep").value_or(""), "no"))
            without_effect_.emplace_back("--kill-on-invalid-dep=no");
    }

    void translate_array(const JobArray& array) {
        set("count", array.size());
        if (array.max_running() > 0) set("max-running", array.max_running());
    }

    // The server knows the workers that a pool could rent too, so it is asked rather than its list of workers.
    Why judge(Resources resources) const {
        api::Submission trial{{{.command = {{"true"}}, .cwd = {"/"}}}};
        trial.resources = std::move(resources);
        trial.no_snapshot = trial.dry_run = true;
        return from_json<api::Submitted>(client_.post("/v1/jobs", to_compact_json(trial))).why;
    }

    bool fleet_has(const Resources& resources) const { return judge(resources).verdict != Verdict::unschedulable; }

    void translate_partition() {
        const auto given = options_.value("partition");
        if (!given || *given == default_partition) return;
        const auto pools = client_.get<std::vector<api::PoolView>>("/v1/pools");
        for (const std::string& name : split(*given, ",")) {
            const bool is_pool = std::ranges::count(pools, name, &api::PoolView::name) > 0;
            if (!is_pool && !fleet_has({{"tag", name}})) continue;
            options_.options["partition"] = {name};
            return set(is_pool ? "pool" : "tag", name);
        }
        without_effect_.push_back("--partition=" + *given);
    }

    void translate_constraint() {
        const std::string given = options_.value("constraint").value_or("");
        if (given.empty()) return;
        const std::string all_of = join(split(given, "&,"), ",");
        if (!contains(given, '|') && fleet_has({{"tag", all_of}})) return flags_.options["tag"].push_back(all_of);
        if (flags_.has("gpus") && !flags_.has("gpu-model") && !contains(all_of, ',') &&
            fleet_has({{"gpus", "1"}, {"gpu_model", given}}))
            return set("gpu-model", given);
        without_effect_.push_back("--constraint=" + given);
    }

    void translate_hosts() {
        if (const auto named = options_.value("nodelist")) return set("host", join(workers_in(client_, *named), ","));
        if (!options_.has("exclude")) return;
        const Strings excluded = workers_in(client_, options_.value("exclude").value());
        const auto workers = client_.get<std::vector<api::WorkerView>>("/v1/workers");
        Strings others;
        for (const api::WorkerView& worker : workers) {
            if (!contains(excluded, worker.name)) others.push_back(worker.name);
        }
        if (others.size() == workers.size()) return without_effect_.emplace_back("--exclude"), void();
        if (others.empty()) fail(Fault::refused, "--exclude leaves no worker");
        set("host", join(others, ","));
    }

    // berth places by amounts, so the job asks for all of the smallest worker that could run it.
    void take_whole_nodes(const Arguments& own_flags) {
        const Why why = judge(cli::resources_from(flags_));
        std::optional<std::pair<int, size_t>> least;
        for (const api::WorkerView& worker : client_.get<std::vector<api::WorkerView>>("/v1/workers")) {
            const auto answer = std::ranges::find(why.workers, worker.name, &WorkerAnswer::name);
            if (answer == why.workers.end() || answer->fit == Fit::never) continue;
            const auto works = [](const api::CardView& card) { return card.available || card.draining; };
            const std::pair size(static_cast<int>(worker.cpus),
                                 static_cast<size_t>(std::ranges::count_if(worker.cards, works)));
            least = {std::min(size.first, least.value_or(size).first),
                     std::min(size.second, least.value_or(size).second)};
        }
        if (!least || least->first == 0) return without_effect_.emplace_back("--exclusive"), void();
        if (!own_flags.has("cpus")) {
            set("cpus", least->first);
            options_.options["mincpus"] = flags_.options["cpus"];
        }
        const bool has_own_cards = own_flags.has("gpus") || own_flags.has("vram");
        if (!has_own_cards && std::cmp_greater(least->second, layout_.cards.count)) set("gpus", least->second);
    }

    Client& client_;
    Arguments& options_;
    Strings& without_effect_;
    Layout layout_;
    Arguments flags_;
};

}  // namespace

Arguments job_flags(Client& client, Arguments& options, const Strings& own_flags, Strings& without_effect) {
    const Arguments parsed = parse_own_flags(own_flags);
    bring_in_line(options, parsed);
    return Translation(client, options, without_effect).run(parsed);
}

SlurmScript script_for(const Arguments& flags, const api::ServerStatus& server) {
    Request request;
    apply_resources(cli::resources_from(flags), request);
    SlurmScript shipped{.submit_directory = cli::submission_here(std::nullopt).cwd,
                        .submit_host = os::host_name(),
                        .server = identity_of(server),
                        .time_limit = request.time,
                        .has_slurm_id = true};
    if (request.nodes > 1) shipped.certificate = net::new_key_and_certificate();
    return shipped;
}

Strings warning_on(const Strings& options_without_effect) {
    if (options_without_effect.empty()) return {};
    return {"without effect on berth: " + join(options_without_effect, ", ")};
}

}  // namespace berth::slurm
