#include "server/access.h"

#include <unistd.h>

#include "core/tokens.h"
#include "net/credentials.h"

namespace berth::server {
namespace {

api::TokenView token_of(const core::State& state, const net::HttpRequest& request, api::Role role) {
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

std::optional<core::Caller> admit_client(const core::State& state, const net::HttpRequest& request) {
    const std::string& owner = state.identity().machine.account;
    const bool is_shared = state.config().policy.shared;
    if (request.peer_uid == geteuid()) return caller_named(state, owner);
    if (request.peer_uid && !is_shared) fail(Fault::forbidden, "this is {}'s personal server", owner);
    if (request.peer_uid) return std::nullopt;
    const std::string user = token_of(state, request, api::Role::client).user;
    return caller_named(state, is_shared ? user : owner);
}

core::Caller caller_named(const core::State& state, const std::string& user) {
    return {user, user == state.identity().machine.account || contains(state.config().server.admins, user)};
}

std::string admit_worker(const core::State& state, const net::HttpRequest& request) {
    return token_of(state, request, api::Role::worker).name;
}

}  // namespace berth::server
