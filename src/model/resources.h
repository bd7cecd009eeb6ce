#pragma once

#include <map>
#include <span>
#include <string>

#include "model/request.h"

namespace berth {

// A request as people type it, by flag name with '_' for '-': {"gpus": "0.5", "vram": "10G"}.
// The command line, the API, `edit` and [defaults] all read it through the one table behind resource_flags().
using Resources = std::map<std::string, std::string>;

struct ResourceFlag {
    std::string_view heading;  // that `--help` lists it under
    const char* key;
    std::string_view value_name;  // empty for a switch
    std::string_view help;
    void (*apply)(Request& request, std::string_view value);

    std::string spelling() const;  // "--gpu-model"
};

std::span<const ResourceFlag> resource_flags();

// Sets the members that `resources` name. A bad value is a usage error that names its flag.
void apply_resources(const Resources& resources, Request& request);

// Refuses contradictions, and turns a pin that could never be met into a preference. Returns warnings.
Strings settle_request(Request& request);

std::vector<int> parse_card_indices(std::string_view text);
Share parse_tolerance(std::string_view text);
bool parse_switch(std::string_view text);

// Whether --host takes this word for a kind of worker, so that no worker can be named by it.
bool is_host_wildcard(std::string_view word);

// Whether a --host ties a job to one worker.
inline bool names_a_worker(std::string_view host) {
    return !host.empty() && !is_host_wildcard(host);
}

// The name of a worker, alias, pool or token. It also serves as a file name.
std::string parse_name(std::string_view text);

}  // namespace berth
