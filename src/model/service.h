// A service is a job that others talk to. Its worker probes its port, and its clients run only while that answers.
#pragma once

#include <optional>
#include <string>

#include "base/ids.h"
#include "base/units.h"

namespace berth {

constexpr const char* service_key = "service";
constexpr Duration default_linger = 10min;
constexpr Duration pause_between_probes = 1s;

struct ServiceSpec {
    std::string http_path;           // Without one, it is enough that the port takes a connection.
    std::optional<Duration> linger;  // Without one, it is never stopped as unneeded.
};
BOOST_DESCRIBE_STRUCT(ServiceSpec, (), (http_path, linger))

// Reads --ready and --linger. A job that has neither is no service.
std::optional<ServiceSpec> parse_service(const std::optional<std::string>& ready,
                                         const std::optional<std::string>& linger);

// What one probe has found.
struct Readiness {
    LaunchId id;
    int port = 0;
    std::string trouble;  // It is empty if the service is ready.
    bool is_loopback_only = false;
};
BOOST_DESCRIBE_STRUCT(Readiness, (), (id, port, trouble, is_loopback_only))

}  // namespace berth
