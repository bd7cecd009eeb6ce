#include "model/service.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr size_t longest_probed_path = 1024;

std::string path_to_probe(std::string_view given) {
    constexpr std::string_view scheme = "http:";
    const std::string_view text = trim(given);
    if (equal_ignoring_case(text, "tcp")) return "";
    if (equal_ignoring_case(text, "http")) return "/";
    const std::string_view path = lower(text).starts_with(scheme) ? text.substr(scheme.size()) : "";
    if (path.starts_with("//"))
        fail(Fault::usage, "--ready takes no host or port, since berth asks at $BERTH_PORT; write it as http:/health");
    const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (!path.starts_with('/') || !std::ranges::all_of(path, is_visible) || path.size() > longest_probed_path)
        fail(Fault::usage, "--ready: '{:.200}' is neither `tcp` nor like http:/health", text);
    return std::string(path);
}

}  // namespace

std::optional<ServiceSpec> parse_service(const std::optional<std::string>& ready,
                                         const std::optional<std::string>& linger) {
    if (!ready && linger) fail(Fault::usage, "--linger is for a service, so it needs --ready");
    if (!ready) return std::nullopt;
    ServiceSpec spec{path_to_probe(*ready), default_linger};
    if (linger)
        spec.linger =
            equal_ignoring_case(trim(*linger), "none") ? std::nullopt : std::optional(parse_duration(*linger));
    return spec;
}

}  // namespace berth
