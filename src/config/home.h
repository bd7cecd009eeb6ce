#pragma once

#include <string>

#include "os/fd.h"

namespace berth {

// Where berth keeps its files.
struct Home {
    os::Path config;
    os::Path shared;    // may be seen by several hosts
    os::Path per_host;  // the same as `shared`, except under XDG
    bool system = false;

    // The home that a client uses: BERTH_HOME, else an installed system server's, else the user's.
    static Home for_client();
    static Home personal();
    static Home for_system_server();

    os::Path socket() const { return per_host / "berth.sock"; }
    os::Path system_marker() const { return shared / "system"; }
    os::Path owner_record() const { return shared / "server.json"; }
    os::Path checkpoints() const { return shared / "checkpoints"; }
    os::Path state() const { return per_host / "state"; }
    os::Path pool(const std::string& name) const { return state() / "pools" / name; }
    os::Path database() const { return state() / "berth.db"; }
    os::Path logs() const { return state() / "logs"; }
    os::Path callbacks() const { return state() / "callbacks"; }
    os::Path snapshots() const { return state() / "snapshots"; }
    os::Path handed_over() const { return state() / "handed-over"; }
    // `label` tells a worker from the others of this home. `named` is the config's workspace_dir.
    os::Path workspaces(const std::string& named, const std::string& label) const {
        return (named.empty() ? per_host / "workspaces" : os::Path(named)) / label;
    }
    os::Path server_log() const { return state() / "server.log"; }
    os::Path spool(const std::string& worker) const { return per_host / "workers" / worker; }
};

}  // namespace berth
