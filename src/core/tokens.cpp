#include "core/tokens.h"

#include "base/json_mapping.h"

namespace berth::core {
namespace {

std::optional<std::string> hash_of_token(const State& state, const std::string& name) {
    for (const auto& [hash, token] : state.store().records("token")) {
        if (from_json<api::TokenView>(token).name == name) return hash;
    }
    return std::nullopt;
}

bool is_visible(const api::TokenView& token, const Caller& caller) {
    return !token.name.starts_with(':') &&
           (caller.admin || (token.role == api::Role::client && token.user == caller.user));
}

}  // namespace

std::string add_token(State& state, const Caller& caller, const api::TokenRequest& request, const std::string& hash) {
    if (request.role == api::Role::worker) require_admin(caller, "let workers join");
    const std::string user = request.user.empty() ? caller.user : request.user;
    if (user != caller.user && !state.config().policy.shared) {
        fail(Fault::refused, "on a personal server every token is its owner's; --user is for `berth server --system`");
    }
    // Whoever has a user's token can run programs as that user.
    if (user != caller.user && caller.user != "root")
        fail(Fault::forbidden, "only root may create a token for another user");
    std::string name = request.name.empty() ? "" : parse_name(request.name);
    if (!name.empty() && hash_of_token(state, name)) {
        fail(Fault::refused, "there is already a token named '{}'; revoke it, or choose another name", name);
    }
    if (name.empty())
        name = fmt::format("{}-{}", request.role == api::Role::worker ? "join" : "client", hash.substr(0, 6));
    state.store().put_record("token", hash, to_compact_json(api::TokenView{name, request.role, user, state.now()}));
    state.record_event({caller.user, "token_created", name});
    return name;
}

void set_own_token(State& state, const api::TokenView& token, const std::string& hash) {
    if (const auto old = hash_of_token(state, token.name)) state.store().remove_record("token", *old);
    state.store().put_record("token", hash, to_compact_json(token));
}

std::optional<api::TokenView> find_token(const State& state, const std::string& hash) {
    const auto token = state.store().record("token", hash);
    return token ? std::optional(from_json<api::TokenView>(*token)) : std::nullopt;
}

std::vector<api::TokenView> list_tokens(const State& state, const Caller& caller) {
    std::vector<api::TokenView> tokens;
    for (const auto& [hash, stored] : state.store().records("token")) {
        if (auto token = from_json<api::TokenView>(stored); is_visible(token, caller))
            tokens.push_back(std::move(token));
    }
    std::ranges::sort(tokens, {}, &api::TokenView::created_at);
    return tokens;
}

void revoke_token(State& state, const Caller& caller, const std::string& name) {
    const auto hash = hash_of_token(state, name);
    if (!hash || !is_visible(find_token(state, *hash).value(), caller)) {
        fail(Fault::not_found, "there is no token named '{}'; `berth token list` shows them", name);
    }
    state.store().remove_record("token", *hash);
    state.record_event({caller.user, "token_revoked", name});
}

}  // namespace berth::core

BERTH_JSON(berth::api::TokenView);
