// The server itself.
#include "server/routes/routes.h"

namespace berth::server {
namespace {

Reply show_status(const Call& call) {
    api::ServerStatus status = call.controls.status();
    status.now = call.state.now();
    status.user = call.caller.user;
    status.admin = call.caller.admin;
    status.read_only = call.caller.read_only;
    const core::JobTable& jobs = call.state.jobs;
    status.running = jobs.count_unfinished(JobState::running);
    status.waiting = jobs.count_unfinished(JobState::queued) + jobs.count_unfinished(JobState::held);
    return json(status);
}

Reply stop_server(const Call& call) {
    core::require_admin(call.caller, "stop the server");
    return deferred([&controls = call.controls, caller = call.caller,
                     kill = call.body<api::StopRequest>().kill](const net::Respond& respond) {
        respond(done().response);
        controls.stop(caller, kill);
    });
}

Reply reload_config(const Call& call) {
    core::require_admin(call.caller, "reload the config");
    return deferred(std::bind_front(&Controls::reload, &call.controls, call.caller));
}

// The file is written with the server's rights, and holds every user's environment.
Reply back_up(const Call& call) {
    if (call.caller.user != call.state.identity().machine.account || !call.request.peer_uid) {
        fail(Fault::forbidden, "only {} may take a backup, on {} and without BERTH_SERVER",
             call.state.identity().machine.account, call.state.identity().machine.host);
    }
    const os::Path file = call.body<api::BackupRequest>().file.bytes;
    if (!file.is_absolute()) fail(Fault::usage, "file must be an absolute path");
    return deferred(std::bind_front(&Controls::back_up, &call.controls, file));
}

}  // namespace

std::vector<Route> server_routes() {
    return {{"GET", "/v1/server", show_status},
            {"POST", "/v1/server/stop", stop_server},
            {"POST", "/v1/server/reload", reload_config},
            {"POST", "/v1/server/backup", back_up}};
}

}  // namespace berth::server
