#include "client/flags/submission.h"

#include <sys/stat.h>
#include <unistd.h>

#include "api/variables.h"
#include "client/choice.h"
#include "client/flags/begin.h"
#include "client/flags/search.h"
#include "client/terminal/terminal.h"
#include "net/http_server.h"
#include "os/git.h"
#include "os/limits.h"
#include "os/machine.h"
#include "os/spawn.h"

namespace berth::cli {
namespace {

// $PWD keeps the symbolic links that the user came through, and other machines are likelier to have those.
os::Path working_directory() {
    std::error_code error;
    os::Path logical = os::variable("PWD");
    const auto is_not_a_name = [](const os::Path& part) {
        return part.empty() || part.native() == "." || part.native() == "..";
    };
    if (logical.is_absolute() && std::ranges::none_of(logical, is_not_a_name) &&
        std::filesystem::equivalent(logical, ".", error))
        return logical;
    os::Path physical = std::filesystem::current_path(error);
    if (error)
        fail(Fault::refused, "the current directory no longer exists; change to another, or give an absolute --cwd");
    return physical;
}

os::Path named_directory(const os::Path& name) {
    const os::Path directory = name.is_absolute() ? name : working_directory() / name;
    const os::Path tidy = (directory / "").lexically_normal().parent_path();
    std::error_code error;
    return std::filesystem::equivalent(tidy, directory, error) ? tidy : directory;
}

RawText read_job_list() {
    if (is_terminal(STDIN_FILENO)) say("type one shell command a line, and Ctrl-D to end the list");
    RawText list;
    while (os::read_some(STDIN_FILENO, list.bytes)) {
        if (std::ssize(list.bytes) > net::largest_request) {
            fail(Fault::too_large, "the job list is over the limit of {}; submit it in parts",
                 format_size(net::largest_request));
        }
    }
    return list;
}

std::string ids_from(const Arguments& arguments, const std::string& flag) {
    const Arguments joined{{{flag, {join(arguments.values(flag), ",")}}}};
    return arguments.has(flag) ? format_ids(joined.parsed(flag, resolve_ids).value()) : "";
}

// In `--sweep seed={1..3}` and `--sweep seed=1 2 3`, all but the first value would be taken for the command.
void refuse_spilled_sweep(const api::Submission& submission) {
    if (submission.sweep.empty() || submission.command.empty()) return;
    const std::string& key = submission.sweep.back().key;
    const std::string& program = submission.command.front().bytes;
    const bool is_assignment_in_a_line = contains(program, '{') || contains(program, ' ');
    if ((program.starts_with(key + '=') && !is_assignment_in_a_line) ||
        to_number(program.substr(0, program.find(',')))) {
        fail(Fault::usage,
             "--sweep: '{0}' looks like a further value of {1}, which your shell has made a word of its own; give them "
             "as one word with commas, as in {1}=1,2,3 or {1}=$(seq -s, 1 3)",
             program, key);
    }
}

// `none` turns down what [defaults] give.
std::optional<RawText> text_or_none(const Arguments& arguments, const std::string& flag) {
    const auto text = arguments.value(flag);
    return text ? std::optional(RawText{equal_ignoring_case(*text, "none") ? "" : *text}) : std::nullopt;
}

void add_container(const Arguments& arguments, api::Submission& submission) {
    if (const auto given = arguments.value("image")) {
        constexpr std::string_view scheme = "docker://";  // Apptainer's users write it.
        const std::string_view image = trim(*given);
        submission.image = is_image_file(image)
                               ? named_directory(image).native()
                               : std::string(image.substr(image.starts_with(scheme) ? scheme.size() : 0));
        check_image(submission.image);
    }
    for (const std::string& text : arguments.values("mount")) {
        Mount& mount = submission.mounts.emplace_back(parse_mount(text));
        mount.source = {named_directory(mount.source.bytes)};
        if (mount.target.bytes.empty()) mount.target = mount.source;
    }
}

}  // namespace

std::vector<Option> resource_options() {
    std::vector<Option> options;
    options.reserve(2 * resource_flags().size());  // callers add theirs
    for (const ResourceFlag& flag : resource_flags()) {
        options.push_back({flag.spelling().substr(2), std::string(flag.value_name), flag.help, 0, flag.heading});
        if (options.back().name == "preemptible")
            options.push_back({"no-preemptible", "", "No job may stop it, although the config has preemptible = true",
                               0, flag.heading});
    }
    return options;
}

std::vector<Option> submission_options() {
    std::vector<Option> options = resource_options();
    add_options(
        options, "When it starts",
        {{"after", "IDS",
          "Start after these have succeeded; if one fails, this is cancelled. {parent_dir} is the checkpoint "
          "directory of one, and {parent_dirs} has those of all"},
         {"after-any", "IDS", "Start after these have ended, however they did"},
         {"after-failure", "IDS", "Start after these have ended, if one has not succeeded; else this is cancelled"},
         {"after-start", "IDS", "Start after these have started, or ended"},
         {"after-each", "IDS",
          "One job for each of these, once that one has succeeded; {parent} is its id, and {parent_dir} its "
          "checkpoint directory"},
         {"begin", "WHEN", "Not before 22:00, 2027-01-05T08:00 or +2h"},
         {"hold", "", "Wait for `berth release`"},
         {"now", "", "Refuse it if it cannot start at once"},
         {"dry-run", "", "Say whether it could start, and queue nothing"}});
    add_options(
        options, "Services",
        {{"ready", "PROBE", "Make it a service, which is ready once its $BERTH_PORT answers to http:/PATH, or to tcp"},
         {"linger", "DUR", "Stop the service this long after its last client, or `none` (default: 10m)"},
         {"needs", "ID", "Run only while this service is ready; {service} is its host:port"}});
    add_options(options, "Batches",
                {{"count", "N", "A batch of N copies; {i} in the command counts from 0"},
                 {"stdin", "", "A batch with a job for each shell command on standard input"},
                 {"max-running", "N", "Run at most N jobs of the batch at once"},
                 {"max-failures", "N", "Hold the rest of the batch once N of it have failed"}});
    std::ranges::move(search_options(), std::back_inserter(options));
    add_options(options, how_it_runs,
                {{"name", "TEXT", "What `ls` calls it"},
                 {"cwd", "DIR", "Its directory (default: this one)"},
                 {.name = "env",
                  .value_name = "K=V",
                  .help = "Set a variable on top of this environment; may be repeated",
                  .repeats = true},
                 {"worker-env", "", "Start from your login environment on the worker, not from this one"},
                 {"shell", "", "Run the command as a line for bash"},
                 {"retries", "N", "Run it again up to N times if it fails or its worker is lost"}});
    add_options(options, "Its code",
                {{"snapshot", "", "Run the code as it is now, on any worker; `berth pull` gets new files back"},
                 {"no-snapshot", "", "Run the live code, although the config has snapshot = true"}});
    add_options(options, "Its environment",
                {{"setup", "CMD", "With --snapshot, first run this shell line once on each worker, as `uv sync`"},
                 {"image", "REF", "Run it in a container of this image or .sif file"},
                 {.name = "mount",
                  .value_name = "SRC[:DST][:ro]",
                  .help = "Show this path in the container too; may be repeated",
                  .repeats = true}});
    add_options(options, "Hearing from it",
                {{"output", "PATTERN", "Also write the log to this file; it takes {id}, {i} and sweep keys"},
                 {"on-end", "CMD", "Run this shell line once all these jobs have ended"},
                 {"on-fail", "CMD", "Run this shell line at their first failure"},
                 {"notify", "CMD",
                  "Run this shell line at their start, first failure and end, and when one idles or is about to be "
                  "stopped; $BERTH_MESSAGE says what has happened"},
                 {"share", "USERS", "Let these users, or a @group, read the logs and results"}});
    auto next = options.begin();
    for (const std::string& name : split("gpus vram time name sweep snapshot after retries", " ")) {
        const auto common = std::ranges::find(options, name, &Option::name);
        common->heading = "Most people need";
        std::rotate(next++, common, common + 1);
    }
    return options;
}

Resources resources_from(const Arguments& arguments) {
    Resources resources;
    for (const ResourceFlag& flag : resource_flags()) {
        const Strings given = arguments.values(flag.spelling().substr(2));
        if (!given.empty()) resources[flag.key] = flag.value_name == "LIST" ? join(given, ",") : given.back();
    }
    if (arguments.has("no-preemptible") && !resources.emplace("preemptible", "false").second)
        fail(Fault::usage, "--preemptible and --no-preemptible contradict each other");
    Request trial;
    apply_resources(resources, trial);
    return resources;
}

api::Submission submission_here(const std::optional<std::string>& cwd) {
    const os::Path directory = cwd ? named_directory(*cwd) : working_directory();
    std::error_code error;
    const mode_t mask = umask(0);
    umask(mask);
    api::Submission submission;
    submission.cwd = {directory};
    submission.context = {
        .environment = api::environment_to_submit(), .umask = static_cast<int>(mask), .limits = os::own_soft_limits()};
    submission.cwd_missing = cwd && !std::filesystem::is_directory(directory, error);
    submission.host = os::host_name();
    submission.commit = os::checked_out_commit(directory);
    submission.key = os::random_hex(12);
    submission.session = own_session();
    return submission;
}

api::Submission submission_from(const Arguments& arguments) {
    api::Submission submission = submission_here(arguments.value("cwd"));
    // Outside a job, srun becomes `berth run`, and passes its arguments in this way.
    if (!arguments.operands.empty() && arguments.operands[0] == os::running_executable) {
        os::Environment own = os::own_environment();
        submission.context.slurm = api::take_script(own);
    }
    if (arguments.operands.empty() && !arguments.has("stdin") && !arguments.has("image")) {
        fail(Fault::usage, "no command was given; put it after --, as in: berth run -- python train.py");
    }
    for (const auto& word : arguments.operands) submission.command.push_back({word});
    for (const auto& entry : arguments.values("env")) submission.context.overrides.push_back({entry});
    static_cast<SweepRequest&>(submission) = sweep_request_from(arguments, [&] {
        std::set<std::string> keys = keys_in(join(arguments.operands, "\n"));
        for (const char* flag : {"env", "name", "output"}) keys.merge(keys_in(join(arguments.values(flag), "\n")));
        return keys;
    });
    static_cast<api::PruneRequest&>(submission) = prune_request_from(arguments);
    refuse_spilled_sweep(submission);
    submission.resources = resources_from(arguments);
    if (const auto cpus = arguments.parsed("cpus", parse_cpus)) {
        submission.context.threads = threads_for(*cpus);
    }
    if (arguments.has("snapshot") && arguments.has("no-snapshot"))
        fail(Fault::usage, "--snapshot and --no-snapshot contradict each other");
    if (arguments.has("snapshot")) submission.snapshot.emplace();
    submission.no_snapshot = arguments.has("no-snapshot");
    submission.worker_env = arguments.has("worker-env");
    if (submission.worker_env) {
        submission.context.environment.clear();
        submission.context.limits.clear();
    }
    submission.shell = arguments.has("shell");
    submission.setup = {arguments.value("setup").value_or("")};
    add_container(arguments, submission);
    submission.name = arguments.value("name").value_or("");
    submission.max_running = static_cast<int>(arguments.integer("max-running", 1, INT32_MAX).value_or(0));
    submission.retries = static_cast<int>(arguments.integer("retries", 0, 10'000).value_or(0));
    submission.after = ids_from(arguments, "after");
    submission.after_any = ids_from(arguments, "after-any");
    for (const std::string& group : arguments.values("after-failure"))
        submission.after_failure.push_back(ids_from({{{"after-failure", {group}}}}, "after-failure"));
    submission.after_start = ids_from(arguments, "after-start");
    submission.after_each = ids_from(arguments, "after-each");
    submission.ready = arguments.value("ready");
    submission.linger = arguments.value("linger");
    submission.needs = ids_from(arguments, "needs");
    submission.begin = arguments.parsed("begin", parse_begin).value_or("");
    submission.output = text_or_none(arguments, "output");
    submission.on_end = text_or_none(arguments, "on-end");
    submission.on_fail = text_or_none(arguments, "on-fail");
    submission.notify = text_or_none(arguments, "notify");
    submission.share = split(join(arguments.values("share"), ","), ",; ");
    if (const auto most = arguments.integer("max-failures", 0, INT32_MAX))
        submission.max_failures = static_cast<int>(*most);
    submission.hold = arguments.has("hold");
    submission.now = arguments.has("now");
    submission.dry_run = arguments.has("dry-run");
    if (arguments.has("stdin")) submission.lines = arguments.operands.empty() ? read_job_list() : RawText{};
    return submission;
}

}  // namespace berth::cli
