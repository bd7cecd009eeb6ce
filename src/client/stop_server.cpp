#include "client/stop_server.h"

#include <thread>

#include "os/processes.h"

namespace berth {

void stop_server(Client& client, const api::ServerStatus& status, bool kill) {
    const auto process = client.is_remote() ? std::nullopt : os::find_process(status.pid);
    client.post("/v1/server/stop", to_json(api::StopRequest{kill}));
    const auto is_running = [&] {
        const auto now = os::find_process(status.pid);
        return process ? now && !now->dead && now->start_ticks == process->start_ticks : !Client().try_connect();
    };
    while (is_running()) std::this_thread::sleep_for(10ms);
}

}  // namespace berth
