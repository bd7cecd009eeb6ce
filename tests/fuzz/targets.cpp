// libFuzzer targets for the parsers that berth wrote. FUZZ_TARGET chooses one; without it, their names are printed.
// A parser may refuse its input with an Error. What it accepts must be within its limits and survive its own text.
#include <sys/mman.h>
#include <csignal>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/ids.h"
#include "base/shell_syntax.h"
#include "base/units.h"
#include "batch_script.h"
#include "client/cli/commands/call.h"
#include "client/flags/search.h"
#include "client/slurm/job/container_options.h"
#include "model/container.h"
#include "model/placeholders.h"
#include "model/pruning.h"
#include "model/resources.h"
#include "model/results.h"
#include "model/sampling.h"
#include "net/credentials.h"
#include "pool/kubernetes/answers.h"
#include "pool/slurm_output.h"
#include "sched/sim/trace.h"
#include "transfers.h"
#include "unpacker.h"
#include "worker/gpu/mask.h"
#include "worker/keeper/results_file.h"
#include "worker_messages.h"

namespace berth::testing {
namespace {

void sizes(std::string_view text) {
    const Bytes size = parse_size(text);
    ensure(size >= 0 && parse_size(fmt::format("{}B", size)) == size && !format_size(size).empty(), "a size survives");
}

void durations(std::string_view text) {
    if (text.ends_with('Z')) {
        const Time time = parse_rfc3339(text);
        return ensure(!format_rfc3339(time).empty(), "a time has a text");
    }
    const Duration duration = parse_duration(text);
    ensure(duration >= 0s && parse_duration(fmt::format("{}ms", duration.count())) == duration, "a duration survives");
    ensure(!format_duration(duration).empty(), "a duration has a text");
}

void shares(std::string_view text) {
    const Share share = parse_share(text);
    ensure(share >= 0 && !format_share(share).empty() && parse_cpus(text) >= 0, "an amount is not negative");
}

void ids(std::string_view text) {
    const IdRanges ranges = parse_ids(text);
    ensure(count_ids(ranges) > 0 && parse_ids(format_ids(ranges)) == ranges, "ids survive");
    ensure(std::ranges::is_sorted(parse_card_indices(text)), "cards are in order");
}

// A template, and then a sweep on each further line.
void templates(std::string_view text) {
    const Strings lines = split(text, "\n");
    std::vector<SweepAxis> sweep;
    for (size_t i = 1; i < lines.size(); ++i) sweep.push_back(parse_sweep(lines[i]));
    const std::string pattern = lines.empty() ? "" : lines[0];
    const std::string filled = fill_template(pattern, sweep, std::ssize(text));
    ensure(contains(pattern, '{') || filled == pattern, "only placeholders change");
}

void shell_lines(std::string_view text) {
    const std::vector<RawText> argv{{"bash"}, {"-c"}, {std::string(text)}};
    ensure(quoting_in(text).size() == text.size(), "each byte has its quoting");
    for (const Strings& words : commands_of_line(text)) ensure(!words.empty(), "a command has a word");
    const std::set<std::string> keys = keys_in(text);
    ensure(std::ranges::includes(keys, keys_taken_as_code(argv)), "only placeholders are taken as code");
    const Placeholders placeholders{[](std::string_view /*key*/) { return "a'; b"; }};
    ensure(!keys.empty() || placeholders.fill_command(argv).back().bytes == text, "only placeholders change");
}

// The name goes to a runtime as an argument.
void images(std::string_view text) {
    const Strings words = split(text, "\n");
    slurm::Arguments options;
    for (size_t i = 0; i < words.size(); ++i)
        options.options[i == 0 ? "container-image" : "container-mounts"].push_back(words[i]);
    for (const std::string& word : slurm::command_of_tasks(options))
        ensure(!word.starts_with("--image=-"), "an image is no option");
}

void prune_rules(std::string_view text) {
    if (const auto rule = parse_prune_rule(text, std::nullopt))
        ensure(parse_prune_rule(rule->key + ":max", std::nullopt).value().key == rule->key, "a key survives");
}

// A job appends the pieces between the zero bytes, and its keeper looks after each.
void reports(std::string_view text) {
    const os::Fd file(memfd_create("results", MFD_CLOEXEC));
    api::Launch launch;
    launch.prune = PruneRule{"loss"};
    keeper::ResultsFile results(fmt::format("/proc/self/fd/{}", file.get()), std::nullopt, launch);
    for (const std::string& piece : split(text, std::string_view("\0", 1))) {
        os::write_all(file.get(), piece);
        results.report_again();
        results.poll(true);
    }
    api::Ended ended;
    results.finish(ended);
    ensure(parse_results(ended.results).trouble.empty(), "results can be read again");
}

void containers(std::string_view text) {
    const auto complete = [](Mount mount) {
        if (mount.target.bytes.empty()) mount.target = mount.source;
        return mount;
    };
    const Mount mount = complete(parse_mount(text));
    check_mount(mount);
    const Mount again = complete(parse_mount(describe_mount(mount)));
    ensure(again.source == mount.source && again.target == mount.target && again.read_only == mount.read_only,
           "a mount survives");
}

void moments(std::string_view text) {
    ensure(!format_rfc3339(parse_moment(text, Time(500'000h))).empty(), "a moment has a text");
}

void joins(std::string_view text) {
    const std::string tidy = net::parse_invitation(text).text();
    ensure(net::parse_invitation(tidy).text() == tidy, "a join string survives");
}

void masks(std::string_view text) {
    std::vector<Card> cards;
    for (const char* uuid : {"GPU-aa01", "GPU-aa02", "MIG-b"}) {
        cards.push_back({.index = static_cast<int>(cards.size()), .uuid = uuid});
    }
    const std::vector<int> visible = gpu::cards_in_mask(text, cards);
    for (const int index : visible)
        ensure(index >= 0 && index < 3 && std::ranges::count(visible, index) == 1, "each card is named once");
}

// An id goes back to scancel as an argument.
void slurm(std::string_view text) {
    const auto check = [](const std::string& id) {
        ensure(!id.empty() && id.find_first_not_of("0123456789_") == std::string::npos, "an id is only an id");
    };
    if (const auto id = pool::parse_sbatch(text)) check(*id);
    for (const pool::Listed& listed : pool::parse_squeue(text, "berth-")) check(listed.id);
}

// A pod's name goes back to kubectl, and a refusal decides whether a pool pauses.
void pods(std::string_view text) {
    pool::kubernetes::trouble_with({.exit_code = 1, .err = std::string(text)});
    pool::kubernetes::parse_warnings(text);
    for (const auto& pod : pool::kubernetes::parse_pods(text))
        ensure(!pod.listed.id.empty() && (pod.is_bound || pod.listed.phase != pool::Phase::running),
               "only a bound pod runs");
}

void traces(std::string_view text) {
    if (text.starts_with('s')) return ensure(!sim::read_nodes(text, "nodes").empty(), "there are nodes");
    for (const auto& job : sim::read_jobs(text, "jobs", text.size() % 2 == 0)) {
        ensure(job.shape.request.gpus >= 0 && job.shape.request.mem >= 0, "a request is not negative");
    }
}

void results(std::string_view text) {
    const std::string object = parse_results(text).json;
    const Results again = parse_results(object);
    ensure(again.trouble.empty() && again.json.empty() == object.empty(), "results can be read again");
}

void samples(std::string_view text) {
    SweepRequest request{.count = 3, .sample = split(text, "\n"), .seed = 1};
    draw_samples(request, "");
    ensure(size_of(request.sweep) == 3, "there is a job for each draw");
}

void probes(std::string_view text) {
    const std::string path = parse_service(std::string(text), std::nullopt).value().http_path;
    ensure(path.find_first_of(" \r\n") == std::string::npos, "a path cannot add to its request");
}

void calls(std::string_view text) {
    ensure(cli::parse_call(text).command.run != nullptr, "a call names a command");
}

void sweep_files(std::string_view text) {
    const std::vector<SweepAxis> axes = cli::parse_sweep_file(text, "runs", {"lr", "model"});
    for (const SweepAxis& axis : axes)
        ensure(is_sweep_key(axis.key) && std::ssize(axis.values) == size_of(axes), "each row has a value for each key");
}

using Target = void (*)(std::string_view);

Target chosen_target() {
    const std::map<std::string, Target> targets{{"sizes", sizes},
                                                {"durations", durations},
                                                {"shares", shares},
                                                {"ids", ids},
                                                {"templates", templates},
                                                {"shell-lines", shell_lines},
                                                {"images", images},
                                                {"prune-rules", prune_rules},
                                                {"reports", reports},
                                                {"joins", joins},
                                                {"containers", containers},
                                                {"moments", moments},
                                                {"masks", masks},
                                                {"slurm", slurm},
                                                {"pods", pods},
                                                {"sbatch", feed_batch_script},
                                                {"traces", traces},
                                                {"results", results},
                                                {"samples", samples},
                                                {"probes", probes},
                                                {"calls", calls},
                                                {"sweep-files", sweep_files},
                                                {"messages", feed_worker_messages},
                                                {"transfers", feed_transfer},
                                                {"snapshots", feed_unpacker}};
    if (const auto chosen = targets.find(os::variable("FUZZ_TARGET")); chosen != targets.end()) return chosen->second;
    for (const auto& [name, target] : targets) fmt::print("{}\n", name);
    std::exit(0);
}

Target target = nullptr;

}  // namespace
}  // namespace berth::testing

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    berth::ensure(signal(SIGPIPE, SIG_IGN) != SIG_ERR, "a closed stream is an error, as in the binary");
    berth::testing::target = berth::testing::chosen_target();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    try {
        berth::testing::target({reinterpret_cast<const char*>(data), size});
    } catch (const berth::Error& error) {
        berth::ensure(*error.what() != '\0', "a refusal names its cause");
    }
    return 0;
}
