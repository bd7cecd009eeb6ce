#include <unistd.h>

#include <cstring>

#include "base/json.h"
#include "client/cli/commands/commands.h"
#include "client/terminal/terminal.h"
#include "config/home.h"
#include "os/files.h"
#include "os/limits.h"
#include "os/machine.h"
#include "server/callback_process.h"
#include "worker/gpu/egl.h"
#include "worker/gpu/probe.h"
#include "worker/gpu/sampler.h"
#include "worker/keeper/container/contained_task.h"
#include "worker/keeper/container/init.h"
#include "worker/keeper/container/own_program.h"
#include "worker/keeper/keeper.h"
#include "worker/keeper/runtime/visitor.h"
#include "worker/remote.h"
#include "worker/rented.h"

namespace berth::cli {
namespace {

net::Invitation invitation_from(const std::optional<std::string>& file) {
    const auto text = file ? os::read_file(*file) : os::variable("BERTH_JOIN");
    if (!text) fail_errno("read " + *file);
    if (!file && text->empty())
        fail(Fault::usage, "set BERTH_JOIN, or --join-file, to what `berth join-token` prints on the server");
    // Wiped where it lies, so that a job cannot read it from this process's /proc entry.
    if (char* secret = std::getenv("BERTH_JOIN")) std::memset(secret, 0, std::strlen(secret));
    try {
        return net::parse_invitation(*text);
    } catch (const Error& error) {
        fail(Fault::usage, "{}: {}", file.value_or("BERTH_JOIN"), error.what());
    }
}

int work(const Arguments& arguments) {
    const net::Invitation invitation = invitation_from(arguments.value("join-file"));
    // Root's own home is closed to the users whose jobs it runs.
    const Home home = geteuid() == 0 ? Home::for_system_server() : Home::personal();
    WorkerSettings settings = load_config(home.config).worker;
    if (const auto name = arguments.parsed("name", parse_name)) settings.spec.name = *name;
    if (const auto timeout = arguments.parsed("idle-timeout", parse_duration)) settings.idle_timeout = timeout;
    os::raise_file_limit();
    os::make_directory(home.per_host, geteuid() == 0 ? 0711 : 0700);
    const std::string name = settings.spec.name.empty() ? os::host_name() : settings.spec.name;
    const os::Path spool = home.spool(name + "-" + invitation.fingerprint.substr(0, 8));
    worker::Equipment equipment = worker::detect_equipment(settings, spool);
    equipment.place.spec.workspaces = {home.workspaces(settings.workspace_dir, spool.filename())};
    net::Loop loop;
    worker::Worker worker(loop, std::move(equipment), spool, home.checkpoints());
    return worker::serve_remotely(loop, worker, invitation, std::nullopt);
}

int work_for_pool(const Arguments& arguments) {
    const Strings& operands = arguments.operands;
    const os::Path scratch = operands[3];
    const std::shared_ptr<void> clean_up(nullptr, [&](void*) { os::remove_quietly(scratch); });
    return worker::serve_as_rented_worker({from_json<PoolSettings>(operands[0]), operands[1],
                                           invitation_from(operands[2]), scratch,
                                           Time(std::chrono::seconds(parse_integer(operands[4], 0, 1LL << 40)))});
}

int contain(const Arguments& arguments) {
    std::vector<Mount> mounts;
    for (const std::string& text : arguments.values("mount")) {
        Mount& mount = mounts.emplace_back(parse_mount(text));
        mount.source = {std::filesystem::absolute(mount.source.bytes)};
        if (mount.target.bytes.empty()) mount.target = mount.source;
        check_mount(mount);
    }
    return keeper::run_contained_task(arguments.value("image").value_or(""), std::move(mounts), arguments.operands,
                                      arguments.has("entry-point"));
}

int keep(const Arguments& arguments) {
    return keeper::run_keeper(arguments.operands[0]);
}

}  // namespace

Commands worker_commands() {
    return {
        {"worker",
         "",
         "Offer this machine to a server, with the join string in BERTH_JOIN",
         {{"name", "NAME", "Its name (default: from [worker] in the config, else the host name)"},
          {"join-file", "FILE", "Read the join string from this file"},
          {"idle-timeout", "DURATION", "Leave after this long without a job"}},
         "BERTH_JOIN=berth://... berth worker --name laptop",
         work},
        {"pool-worker", "POOL NUMBER JOIN_FILE SCRATCH STARTED", "", {}, "(a pool runs this)", work_for_pool},
        {"contain",
         "COMMAND...",
         "",
         {{"image", "REF", ""}, {"mount", "SRC[:DST][:ro]", ""}, {"entry-point", "", ""}},
         "(srun runs this)",
         contain},
        {"keeper", "SOCKET", "", {}, "(a worker runs this)", keep},
        {"visitor", "", "", {}, "(a keeper runs this)", [](const Arguments&) { return keeper::run_visitor(); }},
        {keeper::init_command,
         "NAME",
         "",
         {},
         "(a keeper runs this)",
         [](const Arguments& arguments) { return keeper::run_init(arguments.operands[0]); }},
        {"file-helper", "", "", {}, "(a worker runs this)", [](const Arguments&) { return worker::run_file_helper(); }},
        {"callback",
         "",
         "",
         {},
         "(the server runs this)",
         [](const Arguments&) { return server::run_callback_process(); }},
        {"anchor", "", "", {}, "(a worker runs this)", [](const Arguments&) { return worker::run_anchor(); }},
        {"probe-card", "", "", {}, "(a worker runs this)", [](const Arguments&) { return gpu::run_probe(); }},
        {"list-egl-devices",
         "",
         "",
         {},
         "(a worker runs this)",
         [](const Arguments&) { return print(join(gpu::list_egl_devices(), "\n")), 0; }},
        {"sampler", "", "", {}, "(a worker runs this)", [](const Arguments&) { return gpu::run_sampler(); }}};
}

}  // namespace berth::cli
