// What a pool's pods look like.
#pragma once

#include "pool/site.h"

namespace berth::pool::kubernetes {

// A pod waits until the server has put its worker's script here. So neither the secret nor `setup` is in its spec.
constexpr const char* script_in_pod = "/var/tmp/berth/start";
constexpr const char* program_in_pod = "/var/tmp/berth/berth";

std::string pod_name(const PoolSettings& settings, const Site& site, int64_t number);

// The label by which the pool finds its pods, as NAME=VALUE.
std::string pool_selector(const PoolSettings& settings, const Site& site);

// The pod as JSON, with the pool's template merged in and no name. It runs kubectl, and throws if the template is bad.
std::string draft_pod(const PoolSettings& settings, const Site& site);

// Gives the draft its name, and puts back whatever a template must not change.
std::string finish_pod(const std::string& draft, const PoolSettings& settings, const Site& site, int64_t number);

}  // namespace berth::pool::kubernetes
