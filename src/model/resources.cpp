#include "model/resources.h"

#include <array>
#include <cctype>
#include <set>
#include <utility>

#include "base/error.h"

namespace berth {
namespace {

constexpr int most_cards = 1024;
constexpr size_t longest_value = 1024;
constexpr Bytes smallest_max_log = 128 * kibibyte;

Share parse_gpus(std::string_view text) {
    const Share gpus = parse_share(text);
    if (gpus > most_cards * whole_card)
        fail(Fault::usage, "a job has at most {} cards on one machine; --nodes gives it several", most_cards);
    return gpus;
}

std::optional<Duration> parse_time_limit(std::string_view text) {
    if (lower(trim(text)) == "none") return std::nullopt;
    const Duration limit = parse_duration(text);
    if (limit == 0s) fail(Fault::usage, "a limit of 0 would end the job at once; write none for no limit");
    return limit;
}

Bytes parse_log_limit(std::string_view text) {
    if (lower(trim(text)) == "none") return 0;
    const Bytes limit = parse_size(text);
    if (limit < smallest_max_log)
        fail(Fault::usage, "the least is {}; write none for no limit", format_size(smallest_max_log));
    return limit;
}

std::string parse_host(std::string_view text) {
    const Strings names = split(text, ",; ");
    if (std::ranges::none_of(names, is_host_wildcard)) return join(names, ",");
    if (names.size() > 1) fail(Fault::usage, "any and any-gpu go without other names");
    return lower(names.front());
}

// With which `edit` takes a constraint away.
bool means_any(std::string_view text) {
    return lower(trim(text)) == "any";
}

std::vector<int> parse_pin(std::string_view text) {
    return means_any(text) ? std::vector<int>() : parse_card_indices(text);
}

void set_vram(Request& request, std::string_view text) {
    if (lower(trim(text)) != "auto") {
        request.vram = parse_size(text);
        return;
    }
    request.sizing = Sizing::probe;
    request.gpus = whole_card;
    request.vram = 0;
}

using Text = std::string_view;

constexpr Text cards = "Cards";
constexpr Text machine = "The machine";
constexpr Text timing = "Time and priority";

constexpr std::array flags{
    ResourceFlag{cards, "gpus", "N", "Whole cards (2), a share of one (0.5, 1/3), or both (1.5)",
                 [](Request& r, Text v) { r.gpus = parse_gpus(v); }},
    ResourceFlag{cards, "vram", "SIZE",
                 "GPU memory on one shared card, or auto to measure it; with --gpus, on each card", set_vram},
    ResourceFlag{cards, "split", "", "Gather a share from several cards if no single one has room",
                 [](Request& r, Text v) { r.split = parse_switch(v); }},
    ResourceFlag{cards, "foreign_tolerance", "SHARE", "How much of a card outside processes may hold, such as 0.3",
                 [](Request& r, Text v) { r.foreign_tolerance = parse_tolerance(v); }},
    ResourceFlag{cards, "devices", "LIST", "Only these cards, such as 0,1",
                 [](Request& r, Text v) { r.devices = parse_pin(v); }},
    ResourceFlag{cards, "prefer_devices", "LIST", "These cards if they are free, else others",
                 [](Request& r, Text v) { r.prefer_devices = parse_pin(v); }},
    ResourceFlag{cards, "gpu_model", "LIST", "Any of these models, such as A100,H100",
                 [](Request& r, Text v) { r.gpu_models = means_any(v) ? Strings() : split(v, ",;|"); }},
    ResourceFlag{machine, "nodes", "N", "Run it on N workers at once; the other flags count for each",
                 [](Request& r, Text v) { r.nodes = static_cast<int>(parse_integer(v, 1, most_nodes)); }},
    ResourceFlag{machine, "cpus", "N", "CPUs to set aside; may be fractional (default 1)",
                 [](Request& r, Text v) { r.millicpus = parse_cpus(v); }},
    ResourceFlag{machine, "mem", "SIZE", "Host memory to set aside (default 0)",
                 [](Request& r, Text v) { r.mem = parse_size(v); }},
    ResourceFlag{machine, "max_log", "SIZE", "Keep this much of its output, from its start and its end (default: all)",
                 [](Request& r, Text v) { r.max_log = parse_log_limit(v); }},
    ResourceFlag{machine, "host", "LIST", "Any of these workers, by name or alias; or any, or any-gpu",
                 [](Request& r, Text v) { r.host = parse_host(v); }},
    ResourceFlag{machine, "tag", "LIST", "Only workers with all these tags",
                 [](Request& r, Text v) { r.tags = split(v, ",; "); }},
    ResourceFlag{machine, "pool", "NAME", "Only workers of this pool", [](Request& r, Text v) { r.pool = trim(v); }},
    ResourceFlag{timing, "time", "DURATION",
                 "Time limit, such as 90s or 1h30m; with one, the job may use room that is reserved for later",
                 [](Request& r, Text v) { r.time = parse_time_limit(v); }},
    ResourceFlag{timing, "slices", "N",
                 "At its --time or its allocation's end, queue it again, to run up to N times in all",
                 [](Request& r, Text v) { r.slices = static_cast<int>(parse_integer(v, 1, 10'000)); }},
    ResourceFlag{timing, "idle_timeout", "DURATION", "Stop it once its cards have done nothing for this long",
                 [](Request& r, Text v) { r.idle_timeout = parse_time_limit(v).value_or(0s); }},
    ResourceFlag{timing, "grace", "DURATION", "Time from SIGTERM to SIGKILL (default 30s)",
                 [](Request& r, Text v) { r.grace = parse_duration(v); }},
    ResourceFlag{timing, "priority", "N", "Higher runs first (default 0)",
                 [](Request& r, Text v) { r.priority = static_cast<int>(parse_integer(v, -1'000'000, 1'000'000)); }},
    ResourceFlag{timing, "preemptible", "", "A job of higher priority may stop it; it is then queued again",
                 [](Request& r, Text v) { r.preemptible = parse_switch(v); }},
    ResourceFlag{timing, "project", "NAME", "The project that quotas and usage count it under",
                 [](Request& r, Text v) { r.project = trim(v); }},
};

}  // namespace

bool is_host_wildcard(std::string_view word) {
    const std::string folded = lower(word);
    return folded == "any" || folded == "any-gpu";
}

std::string ResourceFlag::spelling() const {
    std::string name = std::string("--") + key;
    std::ranges::replace(name, '_', '-');
    return name;
}

std::span<const ResourceFlag> resource_flags() {
    return flags;
}

void apply_resources(const Resources& resources, Request& request) {
    if (resources.contains("gpus") && resources.contains("vram") && lower(trim(resources.at("vram"))) == "auto") {
        fail(Fault::usage, "--vram auto sizes a job on one card by itself, so it goes without --gpus");
    }
    if (request.sizing != Sizing::given && (resources.contains("gpus") || resources.contains("vram"))) {
        request.sizing = Sizing::given;
        request.probe.clear();
        request.gpus = request.vram = 0;
    }
    for (const auto& [key, value] : resources) {
        const auto* flag = std::ranges::find(flags, key, &ResourceFlag::key);
        if (flag == flags.end()) {
            Strings keys;
            for (const auto& each : flags) keys.emplace_back(each.key);
            fail(Fault::usage, "'{}' is not a resource{}", key, suggestion(key, keys));
        }
        try {
            if (value.size() > longest_value) fail(Fault::usage, "it is over the limit of {} bytes", longest_value);
            flag->apply(request, value);
        } catch (const Error& error) {
            fail(Fault::usage, "{}: {}", flag->spelling(), error.what());
        }
    }
}

Strings settle_request(Request& request) {
    const bool chooses_cards =
        !request.devices.empty() || !request.prefer_devices.empty() || !request.gpu_models.empty();
    if (chooses_cards && !request.wants_cards()) {
        fail(Fault::usage,
             "--devices, --prefer-devices and --gpu-model choose among cards, but the job asks for none; "
             "add --gpus or --vram");
    }
    if (request.nodes > 1 && request.sizing != Sizing::given)
        fail(Fault::usage, "--vram auto sizes a job on one card by itself, so it goes without --nodes");
    if (request.slices > 1 && (request.needs_input || request.needs_terminal))
        fail(Fault::usage, "--slices starts a job again, so it goes without {}",
             request.needs_input ? "--input" : "--pty");
    if (request.idle_timeout > 0s && !request.wants_cards())
        return {"--idle-timeout watches a job's cards, and this one asks for none"};
    if (request.devices.empty() || std::ssize(request.devices) >= request.least_cards()) return {};
    const std::string warning = fmt::format("--devices names {} but the job needs {}, so it is taken as a preference",
                                            counted(std::ssize(request.devices), "card"), request.least_cards());
    std::ranges::copy(std::exchange(request.devices, {}), std::back_inserter(request.prefer_devices));
    return {warning};
}

std::vector<int> parse_card_indices(std::string_view text) {
    std::set<int> indices;
    for (const std::string_view piece : split(text, ",; ")) {
        const size_t dash = piece.find('-');
        const auto first = to_integer(piece.substr(0, dash));
        const auto last = dash == std::string_view::npos ? first : to_integer(piece.substr(dash + 1));
        if (!first || !last || *first > *last || *last >= most_cards) {
            fail(Fault::usage, "'{}' is not a card's index; write a list like 0,1 or 0-3", piece);
        }
        for (int64_t index = *first; index <= *last; ++index) indices.insert(static_cast<int>(index));
    }
    if (indices.empty()) fail(Fault::usage, "the list is empty; write it like 0,1 or 0-3");
    return {indices.begin(), indices.end()};
}

Share parse_tolerance(std::string_view text) {
    const Share tolerance = parse_share(text);
    if (tolerance > whole_card) fail(Fault::usage, "'{}' is more than a card; write a share from 0 to 1", text);
    return tolerance;
}

bool parse_switch(std::string_view text) {
    const std::string word = lower(trim(text));
    if (word == "true" || word == "on" || word == "yes" || word == "1") return true;
    if (word == "false" || word == "off" || word == "no" || word == "0") return false;
    fail(Fault::usage, "'{}' is neither true nor false (on nor off)", text);
}

std::string parse_name(std::string_view text) {
    const std::string_view name = trim(text);
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    if (name.empty() || name.size() > 100 || name[0] == '.' || name[0] == '-' || !std::ranges::all_of(name, allowed)) {
        fail(Fault::usage, "'{}' is not a name; use up to 100 letters, digits, '-', '_' and '.'", text);
    }
    return std::string(name);
}

}  // namespace berth
