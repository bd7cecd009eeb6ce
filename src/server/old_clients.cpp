#include "server/old_clients.h"

#include <boost/json/serialize.hpp>

#include "base/json_mapping.h"

namespace berth::server {
namespace {

// This list is closed.
const Strings& codes_of_first_release() {
    static const Strings codes = split(
        "host_pin pool_pin needs_terminal missing_tag no_user no_gpus device_pin gpu_model card_unusable too_few_cards "
        "card_too_small too_few_cpus too_little_memory allocation_too_short no_directory gpu_opt_out worker_offline "
        "draining worker_fault foreign_memory memory_busy cpus_busy cards_busy reserved preempting quota throttled "
        "measuring no_workers dependency approval hold pool_pending pool_full pool_paused pool_backoff "
        "exit signal timeout vram_exceeded launch_error lost rejected expired user",
        " ");
    return codes;
}

void blank_later_codes(json::Value& value) {
    if (auto* items = value.if_array()) std::ranges::for_each(*items, blank_later_codes);
    auto* object = value.if_object();
    if (object == nullptr) return;
    for (auto& member : *object) {
        const bool is_code = (member.key() == "reason" || member.key() == "end_reason") && member.value().is_string();
        if (is_code && !contains(codes_of_first_release(), std::string_view(member.value().get_string())))
            member.value() = nullptr;
        if (member.key() != "sweep") blank_later_codes(member.value());  // a sweep's keys are the user's
    }
}

}  // namespace

bool is_from_first_release(const net::HttpRequest& request) {
    return std::ranges::none_of(request.headers, [](const auto& header) {
        return header.first == "user-agent" || header.first.starts_with("accept");
    });
}

net::HttpResponse without_later_codes(net::HttpResponse response) {
    if (response.header("content-type") != "application/json") return response;
    json::Value body = json::parse(response.body);
    const json::Value before = body;
    blank_later_codes(body);
    if (body != before) response.body = boost::json::serialize(body);
    return response;
}

}  // namespace berth::server
