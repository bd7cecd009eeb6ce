#include "server/access.h"

#include <unistd.h>

#include "core/tokens.h"
#include "net/credentials.h"
#include "os/users.h"

namespace berth::server {
namespace {

api::TokenView token_of(core::State& state, const net::HttpRequest& request, api::Role role) {
    const std::string secret = request.bearer_token();
    const char* source = role == api::Role::worker ? "berth join-token" : "berth token create";
    if (secret.empty()) fail(Fault::unauthorized, "this needs a secret; get one with `{}` on the server", source);
    const auto token = core::find_token(state, net::sha256_hex(secret));
    if (!token)
        fail(Fault::unauthorized, "the secret is wrong or has been revoked; get a new one with `{}` on the server",
             source);
    if (token->role != role) {
        fail(Fault::unauthorized, "that is a {}'s secret, not a {}'s; get one with `{}` on the server",
             code_of(token->role), code_of(role), source);
    }
    return *token;
}

}  // namespace

core::Caller identify_client(core::State& state, const net::HttpRequest& request) {
    const std::string& owner = state.identity.machine.account;
    const bool is_owner = request.peer_uid == geteuid();
    if (is_owner) return {owner, true};
    if (!state.config.policy.shared && request.peer_uid) fail(Fault::forbidden, "this is {}'s personal server", owner);
    const std::string user =
        request.peer_uid ? os::user_name(*request.peer_uid) : token_of(state, request, api::Role::client).user;
    if (!state.config.policy.shared) return {owner, true};
    return {user, user == owner || contains(state.config.server.admins, user)};
}

std::string identify_worker(core::State& state, const net::HttpRequest& request) {
    return token_of(state, request, api::Role::worker).name;
}

}  // namespace berth::server
