#include "config/config.h"

#include <cerrno>
#include "base/digest.h"

#include "base/address.h"
#include "config/section.h"
#include "os/files.h"

namespace berth {
namespace {

auto integer(int64_t least, int64_t most) {
    return [=](std::string_view text) { return parse_integer(text, least, most); };
}

Duration positive_duration(std::string_view text) {
    const Duration duration = parse_duration(text);
    if (duration == 0s) fail(Fault::usage, "it must be longer than 0s");
    return duration;
}

std::string checked_address(std::string_view text) {
    return parse_address(text).text();
}

Strings parse_names(std::string_view text) {
    Strings names;
    for (const auto& name : split(text, ",; ")) names.push_back(parse_name(name));
    return names;
}

Strings parse_words(std::string_view text) {
    return split(text, ",; ");
}

std::string variable_name(std::string_view text) {
    const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (text.empty() || !std::ranges::all_of(text, is_allowed))
        fail(Fault::usage, "'{}' is not the name of a variable, such as ROCR_VISIBLE_DEVICES", text);
    return std::string(text);
}

std::string absolute_path(std::string_view text) {
    if (!text.starts_with('/')) fail(Fault::usage, "'{}' is not an absolute path", text);
    return std::string(text);
}

void read_server(Section& section, ServerSettings& server) {
    section.set("listen", server.listen, checked_address);
    section.set("advertise", server.advertise, checked_address);
    section.set("local_worker", server.local_worker, parse_switch);
    section.set("worker_timeout", server.worker_timeout, positive_duration);
    section.set("keep_for", server.keep_for, positive_duration);
    section.set("keep_files_for", server.keep_files_for, positive_duration);
    section.set("admins", server.admins, parse_words);
    section.list("on_job_end", server.on_job_end);
    section.set("checkpoint_dir", server.checkpoint_dir, absolute_path);
    section.set("snapshot_file_limit", server.snapshot_file_limit, parse_size);
}

void read_scheduler(Section& section, Policy& policy) {
    section.set("gpu_packing", policy.gpu_packing, parse_code<Packing>);
    section.set("worker_choice", policy.worker_choice, parse_code<WorkerChoice>);
    section.set("reserve_after", policy.reserve_after, parse_duration);
    section.set("order", policy.order, parse_code<QueueOrder>);
    section.set("job_idle_timeout", policy.job_idle_timeout, positive_duration);
}

void read_defaults(Section& section, Config& config) {
    SubmissionDefaults& defaults = config.submission_defaults;
    section.set("snapshot", defaults.snapshot, parse_switch);
    section.text("output", defaults.output);
    section.text("on_end", defaults.on_end);
    section.text("on_fail", defaults.on_fail);
    section.text("notify", defaults.notify);
    section.set("max_failures", defaults.max_failures, integer(1, INT32_MAX));
    for (const ResourceFlag& flag : resource_flags()) {
        if (!contains(Strings{"cpus", "gpus", "max_log", "mem", "preemptible", "slices", "time"}, flag.key)) continue;
        section.value(flag.key, [&](std::string_view text) {
            Request trial;
            flag.apply(trial, text);
            config.defaults[flag.key] = text;
        });
    }
}

DeclaredCard read_card(Section& section) {
    DeclaredCard card;
    section.text("model", card.model);
    section.set("vram", card.vram, parse_size);
    section.set("count", card.count, integer(1, 256));
    section.set("mask", card.mask_variable, variable_name);
    if (card.vram == 0) section.reject("a declared card needs its memory, as in vram = \"80G\"");
    return card;
}

void read_worker(Section& section, WorkerSettings& worker) {
    WorkerSpec& spec = worker.spec;
    section.set("name", spec.name, parse_name);
    section.set("aliases", spec.aliases, parse_names);
    Strings names = spec.aliases;
    names.push_back(spec.name);
    if (const auto taken = std::ranges::find_if(names, is_host_wildcard); taken != names.end())
        section.reject(fmt::format("'{}' has a meaning for --host; choose another name", *taken));
    section.set("tags", spec.tags, parse_words);
    section.set("address", spec.address, parse_host_name);
    section.set("cpus", worker.millicpus, parse_cpus);
    section.set("mem", worker.mem, parse_size);
    section.set("max_jobs", spec.max_jobs, integer(1, 8192));
    section.set("jobs_as_root", spec.jobs_as_root, parse_switch);
    section.set("gpu", spec.gpu, parse_switch);
    section.set("devices", worker.devices,
                [](std::string_view text) { return text.empty() ? std::vector<int>() : parse_card_indices(text); });
    section.set("gpu_sharing_factor", spec.gpu_sharing_factor, integer(1, 10'000));
    section.set("gpus_per_group", spec.gpus_per_group, integer(1, 256));
    section.set("foreign_tolerance", spec.foreign_tolerance, [&](std::string_view text) {
        spec.tolerates_desktop = false;
        return parse_tolerance(text);
    });
    section.text("health_check", worker.health_check);
    section.set("container_runtime", worker.container_runtime, parse_code<ContainerRuntime>);
    section.set("vram_overuse", spec.vram_overuse, parse_code<Overuse>);
    section.set("mem_overuse", spec.mem_overuse, parse_code<Overuse>);
    section.set("idle_after", spec.idle_after, positive_duration);
    section.set("cgroups", worker.wants_cgroups, parse_switch);
    section.set("confine_devices", worker.confine_devices, parse_switch);
    section.set("workspace_dir", worker.workspace_dir, absolute_path);
    section.set("snapshot_cache", worker.snapshot_cache, parse_size);
    section.set("idle_timeout", worker.idle_timeout, positive_duration);
    section.tables("card", [&](Section& card) { worker.cards.push_back(read_card(card)); });
}

void check_pool(const Section& section, const PoolSettings& pool, const Config& config) {
    if (pool.name.empty()) section.reject("a pool needs a name, as in name = \"cluster\"");
    if (std::ranges::count(config.pools, pool.name, &PoolSettings::name) > 0) {
        section.reject(fmt::format("there are two pools named '{}'", pool.name));
    }
    if (config.server.listen.empty()) {
        section.reject("a pool's workers dial this server, so add listen = \"0.0.0.0:7420\" under [server]");
    }
    if (pool.min_workers > pool.max_workers) section.reject("min_workers is above max_workers");
    if (const auto usable = pool.usable_time(); usable && pool.least_remaining() > *usable) {
        section.reject(fmt::format("min_remaining is above the {} that a new worker has", format_duration(*usable)));
    }
    const bool has_commands =
        !pool.submit_command.empty() && !pool.list_command.empty() && !pool.cancel_command.empty();
    if (pool.backend == BackendKind::command && !has_commands) {
        section.reject("backend = \"command\" needs submit_command, list_command and cancel_command");
    }
    const bool is_kubernetes = pool.backend == BackendKind::kubernetes;
    if (is_kubernetes && pool.image.empty()) section.reject("backend = \"kubernetes\" needs an image");
    if (!is_kubernetes && !(pool.image + pool.kube_context + pool.kube_namespace + pool.pod_template).empty())
        section.reject("image, context, namespace and pod_template need backend = \"kubernetes\"");
}

PoolSettings read_pool(Section& section, const Config& config) {
    PoolSettings pool;
    section.set("name", pool.name, parse_name);
    section.set("backend", pool.backend, parse_code<BackendKind>);
    // A pod's time to join includes the pull of its image.
    if (pool.backend == BackendKind::kubernetes) pool.join_timeout = 20min;
    section.set("max_workers", pool.max_workers, integer(0, 10'000));
    section.set("min_workers", pool.min_workers, integer(0, 10'000));
    section.set("cpus", pool.millicpus, [](std::string_view text) { return 1000 * parse_integer(text, 1, 100'000); });
    section.set("mem", pool.mem, parse_size);
    section.set("gpus", pool.gpus, integer(0, 256));
    section.set("vram", pool.vram, parse_size);
    section.text("gpu_model", pool.gpu_model);
    section.set("tags", pool.tags, parse_words);
    section.set("time", pool.time, positive_duration);
    section.set("min_remaining", pool.min_remaining, parse_duration);
    section.set("idle_timeout", pool.idle_timeout, positive_duration);
    section.set("tick", pool.tick, positive_duration);
    section.set("join_timeout", pool.join_timeout, positive_duration);
    section.set("command_timeout", pool.command_timeout, positive_duration);
    section.set("worker_choice", pool.worker_choice, parse_code<WorkerChoice>);
    section.set("use_arrays", pool.use_arrays, parse_switch);
    section.list("sbatch_args", pool.sbatch_args);
    section.text("setup", pool.setup);
    section.text("program", pool.program);
    section.list("submit_command", pool.submit_command);
    section.list("list_command", pool.list_command);
    section.list("cancel_command", pool.cancel_command);
    section.text("image", pool.image);
    section.text("context", pool.kube_context);
    section.text("namespace", pool.kube_namespace);
    section.set("pod_template", pool.pod_template, absolute_path);
    if (!pool.pod_template.empty())
        pool.pod_template_digest = sha256_hex(os::read_file(pool.pod_template).value_or(""));
    check_pool(section, pool, config);
    return pool;
}

// A slip here would switch the rule off without a word.
ApprovalRule read_approval(Section& section, const Config& config) {
    ApprovalRule rule;
    section.set("gpus_over", rule.gpus_over, parse_share);
    section.set("time_over", rule.time_over, parse_duration);
    section.set("pool", rule.pool, [&](std::string_view text) {
        const std::string name(trim(text));
        if (std::ranges::count(config.pools, name, &PoolSettings::name) == 0)
            fail(Fault::usage, "no [[pool]] is named '{}'", name);
        return std::string(name);
    });
    section.text("user", rule.user);
    section.set("via", rule.via, [](std::string_view text) {
        if (lower(trim(text)) != "mcp") fail(Fault::usage, "'{}' is not a way to submit; write \"mcp\"", text);
        return std::string("mcp");
    });
    section.set("expires", rule.expires, positive_duration);
    return rule;
}

Quota read_quota(Section& section) {
    Quota quota;
    section.text("user", quota.user);
    section.text("project", quota.project);
    section.set("max_gpus", quota.max_gpus, parse_share);
    section.set("max_running", quota.max_running, integer(0, 1'000'000'000));
    section.set("until", quota.until, [](std::string_view text) {
        // A deadline's own day still counts.
        const auto end = read_dated_time(std::string(text), 1);
        if (!end) fail(Fault::usage, "'{}' is not a date such as 2027-01-08 or 2027-01-08T12:00:00", text);
        return end;
    });
    if (!quota.max_gpus && !quota.max_running) section.reject("a quota needs max_gpus or max_running");
    return quota;
}

std::vector<std::pair<const char*, Section::Read>> single_tables(Config& config) {
    return {{"server", [&](Section& section) { read_server(section, config.server); }},
            {"scheduler", [&](Section& section) { read_scheduler(section, config.policy); }},
            {"defaults", [&](Section& section) { read_defaults(section, config); }},
            {"worker", [&](Section& section) { read_worker(section, config.worker); }}};
}

std::string heading_for(const std::string& key) {
    Config unused;
    Strings headings;
    for (const auto& [name, read] : single_tables(unused)) {
        if (contains(Section::keys_of(read), key)) headings.push_back(fmt::format("[{}]", name));
    }
    return join(headings, " or ");
}

}  // namespace

WorkerSpec WorkerSettings::applied_to(const WorkerSpec& machine) const {
    WorkerSpec applied = spec;
    if (applied.name.empty()) applied.name = machine.name;
    applied.host = machine.host;
    applied.account = machine.account;
    std::ranges::copy(machine.tags, std::back_inserter(applied.tags));
    applied.millicpus = millicpus.value_or(machine.millicpus);
    applied.mem = mem.value_or(machine.mem);
    applied.probes_cards = cards.empty() || !health_check.empty();
    return applied;
}

Config parse_config(std::string_view text, const std::string& source) {
    Config config;
    const auto read = [&](Section& root) {
        for (const auto& [name, read_table] : single_tables(config)) root.table(name, read_table);
        root.tables("pool", [&](Section& section) { config.pools.push_back(read_pool(section, config)); });
        root.tables("approval",
                    [&](Section& section) { config.policy.approvals.push_back(read_approval(section, config)); });
        root.tables("quota", [&](Section& section) { config.policy.quotas.push_back(read_quota(section)); });
    };
    Section::parse(text, source, read, heading_for);
    return config;
}

Config load_config(const os::Path& path) {
    constexpr Bytes largest_config = mebibyte;
    const auto text = os::read_file(path, largest_config + 1);
    if (!text && errno != ENOENT) fail_errno("read " + path.string());
    if (text && std::ssize(*text) > largest_config) fail(Fault::too_large, "{} is over the limit of 1M", path.string());
    return parse_config(text.value_or(""), path);
}

}  // namespace berth
