#include "api/variables.h"

#include <fmt/core.h>

#include <array>
#include "base/json_mapping.h"
#include "model/card_mask.h"

namespace berth::api {
namespace {

constexpr const char* script_prefix = "BERTH_SBATCH_PARCEL_";

constexpr auto own_names = std::to_array<std::string_view>({"BERTH_JOIN",           "BERTH_SERVER",
                                                            "BERTH_DAEMON",         defaulted_variable,
                                                            "BERTH_JOB_ID",         "BERTH_ATTEMPT",
                                                            "BERTH_WORKER",         "BERTH_WORKER_DEVICES",
                                                            "BERTH_INDEX",          "BERTH_NUM_GPUS",
                                                            "BERTH_GPU_SHARE",      "BERTH_VRAM_BYTES",
                                                            "BERTH_CHECKPOINT_DIR", "BERTH_WORKSPACE",
                                                            "BERTH_RESULTS",        "BERTH_PORT",
                                                            "BERTH_MARKER",         "BERTH_NUM_NODES",
                                                            "BERTH_NODE_RANK",      "BERTH_NODES",
                                                            allocation_variable,    sbatch_directory_variable,
                                                            sbatch_server_variable, slurm_id_variable,
                                                            "BERTH_NUM_CPUS",       "BERTH_MEM_BYTES",
                                                            later_tasks_variable,   mask_name_variable,
                                                            "BERTH_EVENT",          "BERTH_IDS",
                                                            "BERTH_MESSAGE",        "BERTH_SERVICE",
                                                            grace_variable});

bool is_own(std::string_view name, std::string_view value, const Strings& defaulted) {
    if (name.starts_with("BERTH_")) return contains(own_names, name);
    return !defaulted.empty() && contains(defaulted, fmt::format("{}={}", name, value));
}

// The value of the option that says how many ranks a launcher is to start, or else an empty one if there is a launcher.
std::optional<std::string> ranks_named_in(std::string_view commands) {
    std::optional<std::string> ranks;
    for (const std::string& line : split(commands, "\n")) {
        const Strings words = line.starts_with('#') ? Strings() : split(line, " \t=;&|'\"");
        for (size_t i = 0; i < words.size(); ++i) {
            const std::string& word = words[i];
            const bool is_launcher = word.ends_with("torchrun") || word.starts_with("torch.distributed.") ||
                                     word.ends_with("accelerate") || word == "accelerate.commands.launch";
            if (is_launcher && !ranks) ranks = "";
            const bool is_option =
                word.starts_with("--nproc") || word == "--num_processes" || word == "--num-processes";
            if (ranks && is_option && i + 1 < words.size()) return words[i + 1];
        }
    }
    return ranks;
}

}  // namespace

const Strings& variables_that_hide_an_image() {
    static const Strings names{"PATH",       "LD_LIBRARY_PATH", "LD_PRELOAD",  "CUDA_HOME",
                               "PYTHONHOME", "VIRTUAL_ENV",     "CONDA_PREFIX"};
    return names;
}

std::vector<RawText> variables_for(const std::optional<SlurmScript>& script) {
    constexpr size_t largest_piece = 120'000;  // Linux takes no variable of over 128K.
    const std::string hex = script ? to_hex(to_compact_json(*script)) : "";
    std::vector<RawText> pieces;
    for (size_t at = 0; at < hex.size(); at += largest_piece)
        pieces.push_back({fmt::format("{}{}={}", script_prefix, pieces.size(), hex.substr(at, largest_piece))});
    return pieces;
}

std::optional<SlurmScript> take_script(os::Environment& environment) {
    std::string hex;
    for (int number = 0; const auto piece = environment.extract(script_prefix + std::to_string(number)); ++number)
        hex += piece.mapped();
    return hex.empty() ? std::nullopt : std::optional(from_json<SlurmScript>(from_hex(hex).value_or("")));
}

void set_default(os::Environment& environment, const std::string& name, const std::string& value) {
    environment[name] = value;
    environment[defaulted_variable] += fmt::format(",{}={}", name, value);
}

bool is_defaulted(const os::Environment& environment, const std::string& name) {
    const auto value = os::lookup(environment, name);
    return value && is_own(name, *value, split(os::lookup(environment, defaulted_variable).value_or(""), ","));
}

void share_threads_among_ranks(os::Environment& environment, std::string_view commands) {
    const auto named = is_defaulted(environment, "OMP_NUM_THREADS") ? ranks_named_in(commands) : std::nullopt;
    if (!named) return;
    const auto number = [&](const char* name) { return to_integer(os::lookup(environment, name).value_or("")); };
    const int64_t threads = number("OMP_NUM_THREADS").value_or(1);
    // A number that only the job's shell knows is most likely that of its cards, or else of its CPUs.
    const int64_t cards = number("BERTH_NUM_GPUS").value_or(0);
    const int64_t ranks = named->empty() ? number("PET_NPROC_PER_NODE").value_or(1)
                                         : to_integer(*named).value_or(cards > 0 ? cards : threads);
    set_default(environment, "OMP_NUM_THREADS",
                std::to_string(std::max<int64_t>(1, threads / std::max<int64_t>(1, ranks))));
}

void remove_own_variables(os::Environment& environment) {
    const Strings defaulted = split(os::lookup(environment, defaulted_variable).value_or(""), ",");
    std::erase_if(environment, [&](const auto& entry) { return is_own(entry.first, entry.second, defaulted); });
}

std::vector<RawText> environment_to_submit() {
    os::Environment environment = os::own_environment();
    remove_own_variables(environment);
    // A worker must keep these, since a job that was submitted to release 1.1.0 has its script among them.
    os::remove_matching(environment, {script_prefix + std::string("*")});
    // An evaluation that a training submits would otherwise wait for ever for the training's other ranks.
    if (environment.contains("TORCHELASTIC_RUN_ID") ||
        (environment.contains("LOCAL_RANK") && environment.contains("WORLD_SIZE"))) {
        os::remove_matching(environment, {"TORCHELASTIC_*", "RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK",
                                          "ROLE_RANK", "ROLE_NAME", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
                                          "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"});
    }
    return os::entries_of(environment);
}

}  // namespace berth::api
