// All that the rest of berth needs to know of each kind of backend.
#pragma once

#include "pool/site.h"

namespace berth::pool {

// What an allocation really has, where its backend says. That may be more than the pool asked for.
struct Grant {
    std::optional<Millicpus> millicpus;
    std::optional<Bytes> mem;
    std::optional<Time> ends_at;
    bool may_use_cards = true;
    bool has_own_image = false;  // Its programs are then not those of any submitter's machine.
};

struct BackendType {
    std::unique_ptr<Backend> (*make)(const PoolSettings&, const Site&);
    const char* allocation_name;  // in messages, before its id

    // A rented worker calls this with the environment that it was started in.
    Grant (*own_grant)(const os::Environment&);

    // For `doctor`: a check that rents nothing, what its success means, and whether `setup` can be tried here.
    std::optional<Trouble> (*check)(const PoolSettings&, const Site&);
    const char* check_passed;
    bool has_machines_like_this_one;
};

template <class Kind>
std::unique_ptr<Backend> make_backend(const PoolSettings& settings, const Site& site) {
    return std::make_unique<Kind>(settings, site);
}

BackendType slurm_backend();
BackendType command_backend();
BackendType kubernetes_backend();

inline BackendType backend_type(BackendKind kind) {
    switch (kind) {
        case BackendKind::slurm:
            return slurm_backend();
        case BackendKind::kubernetes:
            return kubernetes_backend();
        case BackendKind::command:
            break;
    }
    return command_backend();
}

}  // namespace berth::pool
