#include "server/pool_runner.h"

#include <unistd.h>

#include "api/variables.h"
#include "base/digest.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/spawn.h"
#include "pool/backends.h"
#include "server/core/tokens.h"

namespace berth::server {
namespace {

std::string last_lines(const os::Path& file) {
    constexpr Bytes looked_at = 1000;
    Strings lines = split(os::read_part(file, std::max<Bytes>(0, os::file_size(file) - looked_at), looked_at), "\n");
    lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 2));
    return join(lines, "; ");
}

struct Poll {
    pool::Listing listing{.trouble = pool::Trouble{"the backend could not be asked; see the server's log", true}};
    std::map<int64_t, std::string> last_output;
};

}  // namespace

std::string keep_own_secret(core::State& state, const std::string& known_invitation, const api::TokenView& token) {
    std::string secret(trim(known_invitation.substr(known_invitation.rfind('/') + 1)));
    if (core::find_token(state, sha256_hex(secret))) return secret;
    secret = os::random_hex(24);
    core::set_own_token(state, token, sha256_hex(secret));
    return secret;
}

pool::Site PoolRunner::site(const std::string& pool) const {
    pool::Site site{core_.state().identity().id, os::own_executable(), home_.pool(pool), os::own_environment()};
    api::remove_own_variables(site.environment);
    return site;
}

void PoolRunner::issue_secrets(const net::Invitation& without_secret) {
    for (const PoolSettings& settings : core_.config().pools) {
        const os::Path file = site(settings.name).join_file();
        const std::string known = os::read_file(file).value_or("");
        net::Invitation invitation = without_secret;
        core_.transact([&](core::State& state) {
            const std::string name = std::string(core::pool_token_prefix) + settings.name;
            invitation.secret = keep_own_secret(state, known, {name, api::Role::worker, "", state.now()});
        });
        os::make_directory(file.parent_path());
        if (invitation.text() != known) os::replace_file(file, invitation.text());
    }
}

void PoolRunner::deliver(const core::Outbox& outbox) {
    for (const auto& [settings, orders] : outbox.pool_calls) {
        if (orders) {
            act(settings, *orders);
        } else {
            list(settings);
        }
    }
    for (const auto& [pool, number] : outbox.departed_allocations) unlink(site(pool).output_file(number).c_str());
}

void PoolRunner::list(const PoolSettings& settings) {
    std::vector<int64_t> watched;
    for (const auto& allocation : core_.state().pools.all().at(settings.name).record.allocations)
        watched.push_back(allocation.number);
    const auto poll = std::make_shared<Poll>();
    const auto work = [poll, settings, watched, site = site(settings.name)] {
        poll->listing = pool::backend_type(settings.backend).make(settings, site)->list();
        for (const int64_t number : watched) poll->last_output[number] = last_lines(site.output_file(number));
    };
    loop_.offload(work, lifetime_.guard([this, poll, name = settings.name] {
        core_.transact([&](core::State& state) { state.pools.take_listing(name, poll->listing, poll->last_output); });
    }));
}

void PoolRunner::act(const PoolSettings& settings, const pool::Orders& orders) {
    const pool::Trouble broken{"the backend could not be asked; see the server's log", true};
    const auto results = std::make_shared<pool::Results>(pool::Results{{.trouble = broken}, broken});
    const auto work = [results, settings, orders, site = site(settings.name)] {
        *results = pool::carry_out(orders, *pool::backend_type(settings.backend).make(settings, site));
    };
    loop_.offload(work, lifetime_.guard([this, results, orders, name = settings.name] {
        core_.transact([&](core::State& state) { state.pools.take_results(name, orders, *results); });
    }));
}

}  // namespace berth::server
