#include "worker/job_environment.h"

#include "api/variables.h"
#include "model/results.h"
#include "os/git.h"
#include "os/network.h"
#include "pool/slurm_variables.h"
#include "worker/gpu/mask.h"
#include "worker/keeper/messages.h"

namespace berth::worker {
namespace {

// These describe an allocation, so the submitter's would bind the job to the wrong CPUs.
const Strings& allocation_variables() {
    static const Strings patterns{
        "SLURM_*", "SLURMD_*", "SRUN_*", "PMIX_*", "PMI_*", "PBS_*", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES"};
    return patterns;
}

const Strings& host_variables() {
    static const Strings patterns{"TMPDIR",          "TMP",           "TEMP",    "HOSTNAME",
                                  "XDG_RUNTIME_DIR", "XDG_SESSION_*", "DISPLAY", "XAUTHORITY",
                                  "SSH_*",           "TMUX*",         "STY",     "DBUS_SESSION_BUS_ADDRESS"};
    return patterns;
}

void take_from_place(os::Environment& environment, const Place& place, const Strings& patterns) {
    os::remove_matching(environment, patterns);
    for (const auto& [name, value] : place.environment) {
        if (os::matches_any(name, patterns)) environment[name] = value;
    }
}

// Where `setup` extended a search path, the submitter's own path is extended in the same way.
void repeat_setup(os::Environment& environment, const os::Environment& before, const os::Environment& after) {
    for (const auto& [name, value] : before) {
        if (!after.contains(name) && name != "_") environment.erase(name);
    }
    for (auto [name, value] : after) {
        const auto old = os::lookup(before, name);
        if (old == value || name == "SHLVL" || name == "_") continue;
        const size_t kept = old && !old->empty() && name.ends_with("PATH") ? value.find(*old) : std::string::npos;
        if (kept != std::string::npos) value.replace(kept, old->size(), os::lookup(environment, name).value_or(*old));
        environment[name] = value;
    }
}

void apply_place(os::Environment& environment, const api::Launch& launch, const Place& place) {
    const auto slurm_conf = environment.extract("SLURM_CONF");  // names a cluster, not an allocation
    take_from_place(environment, place, allocation_variables());
    pool::hide_allocation(environment);
    if (slurm_conf) environment.try_emplace(slurm_conf.key(), slurm_conf.mapped());
    if (launch.submit_host != place.spec.host || !place.spec.pool.empty()) {
        // The worker's login session is no use to another user.
        if (launch.user.empty() || launch.user == place.spec.account) {
            take_from_place(environment, place, host_variables());
        } else {
            os::remove_matching(environment, host_variables());
        }
    }
    if (!place.before_setup) return;
    os::Environment before = *place.before_setup;
    os::Environment after = place.environment;
    for (os::Environment* each : {&before, &after}) {
        if (!launch.user.empty() && launch.user != place.spec.account)
            os::remove_matching(*each, {"HOME", "USER", "LOGNAME"});
    }
    repeat_setup(environment, before, after);
}

// JAX takes this part of a card for its arrays. CUDA's context comes on top, and takes about 520M.
double fraction_for_jax(const Claim& claim) {
    constexpr double context = 600 * mebibyte;
    const CardClaim& card = *std::ranges::min_element(claim.cards, {}, &CardClaim::share);
    return share_as_cards(card.share) *
           std::clamp(1 - context / static_cast<double>(std::max<Bytes>(1, card.vram)), 0.1, 0.85);
}

// These replace the submitter's, which can only be about another job. Only --env goes before them.
os::Environment rendezvous_variables(const api::Gang& gang, const Claim& claim, int own_port) {
    const std::string rank = std::to_string(gang.rank);
    const std::string port = std::to_string(gang.rank == 0 ? own_port : gang.port);
    return {{"MASTER_ADDR", gang.addresses.at(0)},
            {"MASTER_PORT", port},
            {"NODE_RANK", rank},
            {"PET_NNODES", std::to_string(gang.addresses.size())},
            {"PET_NODE_RANK", rank},
            {"PET_MASTER_ADDR", gang.addresses.at(0)},
            {"PET_MASTER_PORT", port},
            {"PET_NPROC_PER_NODE", std::to_string(std::max<size_t>(1, claim.cards.size()))}};
}

void apply_defaults(os::Environment& environment, const os::Environment& inherited, const api::Launch& launch,
                    const Allotment& allotment) {
    const auto is_set = [&](const std::string& name) { return environment.contains(name) || inherited.contains(name); };
    // Without a port, the torchrun of most versions takes 29500, on which two jobs would collide.
    os::Environment defaults{{"PYTHONUNBUFFERED", "1"}, {"PET_MASTER_PORT", std::to_string(allotment.meeting_port)}};
    defaults.insert(allotment.mask.defaults.begin(), allotment.mask.defaults.end());
    if (launch.has_old_rules) defaults["MASTER_PORT"] = std::to_string(allotment.meeting_port);
    if (launch.context.threads) defaults["OMP_NUM_THREADS"] = std::to_string(*launch.context.threads);
    // Left to themselves, JAX and TensorFlow take most of a card at start, and a measurement would show only that.
    if (launch.sized_by_use) {
        defaults["TF_FORCE_GPU_ALLOW_GROWTH"] = "true";
        defaults["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false";
    }
    // On a shared card they must keep to their share. JAX fails if both its names are set.
    if (std::ranges::any_of(launch.claim.cards, [](const CardClaim& card) { return card.share < whole_card; })) {
        defaults["TF_FORCE_GPU_ALLOW_GROWTH"] = "true";
        if (!is_set("XLA_CLIENT_MEM_FRACTION")) {
            defaults["XLA_PYTHON_CLIENT_MEM_FRACTION"] = fmt::format("{:.4f}", fraction_for_jax(launch.claim));
        }
    }
    // Gloo would listen where the host's name leads, which on Debian is loopback.
    if (launch.gang) {
        if (auto interface = os::interface_with(launch.gang->addresses.at(static_cast<size_t>(launch.gang->rank))))
            defaults["GLOO_SOCKET_IFNAME"] = std::move(*interface);
    }
    std::erase_if(defaults, [&](const auto& entry) { return is_set(entry.first); });
    os::Environment added =
        launch.gang ? rendezvous_variables(*launch.gang, launch.claim, allotment.meeting_port) : os::Environment();
    added.merge(defaults);
    for (const auto& [name, value] : added) {
        if (!environment.contains(name)) api::set_default(environment, name, value);
    }
}

void apply_claim(os::Environment& environment, const Claim& claim, const Place& place) {
    std::optional<Bytes> on_each_card;
    for (const CardClaim& claimed : claim.cards)
        on_each_card = std::min(on_each_card.value_or(claimed.vram), claimed.vram);
    environment["BERTH_NUM_GPUS"] = std::to_string(claim.cards.size());
    environment["BERTH_NUM_CPUS"] = std::to_string(threads_for(claim.millicpus));
    environment["BERTH_MEM_BYTES"] = std::to_string(claim.mem);
    environment["BERTH_GPU_SHARE"] = fmt::format("{:.6g}", share_as_cards(claim.total_share()));
    environment["BERTH_VRAM_BYTES"] = std::to_string(on_each_card.value_or(0));
    if (place.mask) environment[gpu::outer_mask_variable] = *place.mask;
}

}  // namespace

Inheritance::Inheritance(const api::Launch& launch, const Place& place)
    : submitted_(launch.context.environment),
      submit_host_(launch.submit_host),
      user_(launch.user),
      has_workspace_(launch.workspace.has_value()),
      environment_(os::environment_from(submitted_)) {
    apply_place(environment_, launch, place);
    api::remove_own_variables(environment_);
    environment_.erase(mask_variable);
    // A git hook that submits has these, and they lead to the user's own repository.
    if (has_workspace_) os::remove_matching(environment_, os::repository_variables());
}

bool Inheritance::is_that_of(const api::Launch& launch) const {
    return launch.user == user_ && launch.workspace.has_value() == has_workspace_ &&
           launch.submit_host == submit_host_ && launch.context.environment == submitted_;
}

os::Environment added_environment(const api::Launch& launch, const Place& place, const Inheritance& inheritance,
                                  const Allotment& allotment) {
    os::Environment environment = os::environment_from(launch.context.overrides);
    environment.try_emplace("PWD", launch.cwd.bytes);
    environment.merge(pool::own_slurm_variables(launch, place.environment, place.spec));
    static const os::Environment none;
    apply_defaults(environment, launch.image.empty() ? inheritance.environment() : none, launch, allotment);
    for (const auto& [name, value] : allotment.mask.variables) environment[name] = value;
    environment.merge(os::environment_from(api::variables_for(launch.context.slurm)));
    apply_claim(environment, launch.claim, place);
    environment["BERTH_JOB_ID"] = std::to_string(launch.id.job);
    if (launch.slurm_id > 0) environment[api::slurm_id_variable] = std::to_string(launch.slurm_id);
    // The real srun finds no SLURM_JOB_ID, so it would rent a new allocation, with none of the job's cards.
    if (!place.own_srun.empty() && launch.image.empty()) {
        const auto inherited = os::lookup(inheritance.environment(), "PATH").value_or("/usr/local/bin:/usr/bin:/bin");
        environment["PATH"] = place.own_srun.native() + ':' + os::lookup(environment, "PATH").value_or(inherited);
    }
    environment["BERTH_ATTEMPT"] = std::to_string(launch.attempt);
    environment[api::grace_variable] = std::to_string(launch.grace.count());
    environment["BERTH_WORKER"] = place.spec.name;
    environment["BERTH_INDEX"] = std::to_string(launch.index);
    const api::Gang gang = launch.gang.value_or(api::Gang{.addresses = {"127.0.0.1"}});
    environment["BERTH_NUM_NODES"] = std::to_string(gang.addresses.size());
    environment["BERTH_NODE_RANK"] = std::to_string(gang.rank);
    environment["BERTH_NODES"] = join(gang.addresses, ",");
    environment["BERTH_PORT"] = std::to_string(allotment.port);
    environment["BERTH_CHECKPOINT_DIR"] = allotment.checkpoint_directory;
    environment["BERTH_RESULTS"] = allotment.checkpoint_directory + '/' + results_file(gang.rank);
    if (launch.workspace) environment["BERTH_WORKSPACE"] = launch.workspace->path.bytes;
    environment[keeper::marker_variable] = allotment.marker;
    return environment;
}

bool sets_up_own_python(const Place& place) {
    return place.before_setup && std::ranges::any_of(std::array{"VIRTUAL_ENV", "CONDA_PREFIX"}, [&](const char* name) {
               return os::lookup(place.environment, name) != os::lookup(*place.before_setup, name);
           });
}

}  // namespace berth::worker
