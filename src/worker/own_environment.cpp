#include "worker/own_environment.h"

#include "os/machine.h"
#include "snapshot/workspace.h"

namespace berth::worker {
namespace {

constexpr Duration grace_of_a_setup = 10s;

std::string user_of(const api::Launch& launch, const Place& place) {
    return launch.user.empty() ? place.spec.account : launch.user;
}

// The submitter's variables say where the runtime is and how it reaches a registry.
os::Environment environment_of_runtime(const api::Launch& launch, const Place& place) {
    os::Environment environment = Inheritance(launch, place).environment();
    Strings folders = split(environment["PATH"], ":");
    if (launch.user.empty()) folders.push_back(os::lookup(place.environment, "PATH").value_or("/bin"));
    environment["PATH"] = join(folders, ":") + (folders.empty() ? "" : ":") + "/usr/local/bin:/usr/bin:/usr/sbin:/bin";
    return environment;
}

}  // namespace

keeper::WantedImage image_wanted_by(const api::Launch& launch, const Place& place) {
    return {launch.image,
            launch.image_digest,
            place.container_runtime,
            !launch.claim.cards.empty(),
            os::entries_of(environment_of_runtime(launch, place)),
            launch.workspace ? RawText{"/"} : launch.cwd,
            launch.mounts};
}

bool hides_other_cards(const api::Launch& launch, const Place& place) {
    const auto& image = launch.prepared.image;
    return image && (image->runtime != ContainerRuntime::apptainer ||
                     std::ranges::all_of(cards_of(launch.claim, place.spec),
                                         [](const Card& card) { return card.device_minor.has_value(); }));
}

void put_into_container(keeper::Assignment& job, const api::Launch& launch, const Place& place) {
    const os::Environment of_runtime = os::environment_from(launch.prepared.image.value().environment);
    job.record.container = fmt::format("berth-{}-{}", launch.id.job, os::random_hex(6));
    job.container = {cards_of(launch.claim, place.spec), hides_other_cards(launch, place), place.spec.mem};
    for (const Card& card : job.container->cards) {
        if (!card.mask_variable.empty()) fail(Fault::unavailable, "only NVIDIA's cards can be passed to a container");
    }
    os::Environment environment = os::environment_from(job.environment);
    // The image has no entry for the user, without which PyTorch fails. Root has its own home there.
    const std::string user = user_of(launch, place);
    environment.insert({{"USER", user}, {"LOGNAME", user}});
    if (user != "root" || launch.prepared.image.value().runtime == ContainerRuntime::apptainer || launch.workspace)
        environment.try_emplace("HOME", user == "root" ? "/tmp/home" : of_runtime.at("HOME"));
    if (const auto terminal = os::lookup(of_runtime, "TERM"); terminal && launch.context.terminal)
        environment.try_emplace("TERM", *terminal);
    job.environment = os::entries_of(environment);
}

keeper::Assignment setup_for(api::Launch launch, const Place& place) {
    launch.command = shell_command({launch.setup});
    launch.shell = true;
    launch.claim.cards.clear();
    launch.context.terminal.reset();
    launch.parent_dir.reset();
    launch.parent_dirs.reset();
    launch.prune.reset();
    if (launch.prepared.image)
        launch.prepared.scratch = {snapshot::Layout(launch.workspace.value().path.bytes).setup_scratch()};
    os::Environment environment = os::environment_from(launch.context.overrides);
    // It serves every job, so it must not take the values of the one that happens to come first.
    for (const std::string& name : launch.varying) environment.erase(name);
    const CardMask mask = mask_for({}, place.spec);
    for (const auto& [name, value] : mask.variables) environment[name] = value;
    environment.insert({{"PWD", launch.cwd.bytes}, {"BERTH_WORKSPACE", launch.workspace.value().path.bytes}});
    keeper::Assignment setup{launch, {.grace = grace_of_a_setup, .ends_daemons = true}};
    setup.inherited = os::entries_of(Inheritance(launch, place).environment());
    setup.environment = os::entries_of(environment);
    setup.is_setup = true;
    setup.allowed_cards = mask.device_minors;
    if (launch.prepared.image) put_into_container(setup, launch, place);
    return setup;
}

}  // namespace berth::worker
