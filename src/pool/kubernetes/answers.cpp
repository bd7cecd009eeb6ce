#include "pool/kubernetes/answers.h"

#include <cmath>
#include <span>

#include "base/json_mapping.h"
#include "pool/site.h"

namespace berth::pool::kubernetes {
namespace {

const json::Value* member_at(const json::Value& value, std::string_view pointer) {
    boost::json::error_code missing;
    return value.find_pointer(pointer, missing);
}

std::string text_at(const json::Value& value, std::string_view pointer) {
    const json::Value* found = member_at(value, pointer);
    return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

std::span<const json::Value> items_at(const json::Value& value, std::string_view pointer) {
    const json::Value* found = member_at(value, pointer);
    if (found == nullptr || !found->is_array()) return {};
    return {found->get_array().data(), found->get_array().size()};
}

std::string reason_and_message(const json::Value& value, const std::string& pointer = "") {
    const std::string reason = text_at(value, pointer + "/reason");
    const std::string message(trim(text_at(value, pointer + "/message")));
    return reason + (reason.empty() || message.empty() ? "" : ": ") + message;
}

std::optional<std::string> condition_of(const json::Value& pod, std::string_view type, std::string_view status) {
    for (const json::Value& condition : items_at(pod, "/status/conditions")) {
        if (text_at(condition, "/type") == type && text_at(condition, "/status") == status)
            return reason_and_message(condition);
    }
    return std::nullopt;
}

void set_end(Pod& pod, Fate fate, std::string status) {
    pod.listed.phase = Phase::ended;
    pod.listed.fate = fate;
    pod.listed.status = std::move(status);
}

// Kubernetes would try such a container again for ever, and the pod would hold its cards meanwhile.
bool is_hopeless(const std::string& reason) {
    return contains(Strings{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError",
                            "CreateContainerError"},
                    reason);
}

void take_container_status(Pod& pod, const json::Value& container, bool is_for_set_up) {
    const bool is_worker = text_at(container, "/name") == worker_container;
    if ((is_worker || is_for_set_up) && is_hopeless(text_at(container, "/state/waiting/reason")))
        return set_end(pod, Fate::failed, reason_and_message(container, "/state/waiting"));
    if (const json::Value* exit_code = member_at(container, "/state/terminated/exitCode")) {
        if (!is_worker && *exit_code == 0) return;
        pod.last_output = text_at(container, "/state/terminated/message");
        const std::string status =
            fmt::format("{}{}, exit code {}", is_worker ? "" : text_at(container, "/name") + ": ",
                        text_at(container, "/state/terminated/reason"), json::text_of(*exit_code));
        // A sidecar can keep the pod running after the worker has gone, and the worker can outlive a sidecar.
        if (is_worker) return set_end(pod, *exit_code == 0 ? Fate::completed : Fate::failed, status);
        if (!pod.is_up) pod.listed.status = status;
    } else if (is_worker && member_at(container, "/state/running") != nullptr) {
        pod.is_up = true;
        pod.listed.status = "Running";
    } else if (is_worker && pod.last_output.empty()) {
        pod.listed.status = unless_empty(reason_and_message(container, "/state/waiting")).value_or(pod.listed.status);
    }
}

Pod read_pod(const json::Value& item, int64_t number) {
    Pod pod{.listed = {.number = number, .id = text_at(item, "/metadata/name")},
            .resource_version = text_at(item, "/metadata/resourceVersion"),
            .in_namespace = text_at(item, "/metadata/namespace"),
            .is_bound = !text_at(item, "/spec/nodeName").empty(),
            .is_being_deleted = !text_at(item, "/metadata/deletionTimestamp").empty()};
    // A pod's own phase is still Pending once it has a node.
    pod.listed.phase = pod.is_bound ? Phase::running : Phase::pending;
    pod.listed.status = pod.is_bound ? "scheduled on " + text_at(item, "/spec/nodeName")
                                     : condition_of(item, "PodScheduled", "False").value_or("not yet scheduled");
    for (const bool is_for_set_up : {true, false}) {
        for (const json::Value& container :
             items_at(item, is_for_set_up ? "/status/initContainerStatuses" : "/status/containerStatuses")) {
            if (pod.listed.phase != Phase::ended) take_container_status(pod, container, is_for_set_up);
        }
    }
    const std::string reason = text_at(item, "/status/reason");
    const std::string explanation = unless_empty(reason_and_message(item, "/status")).value_or(pod.listed.status);
    if (text_at(item, "/status/phase") == "Failed" && (pod.listed.phase != Phase::ended || !reason.empty()))
        set_end(pod, reason == "DeadlineExceeded" ? Fate::out_of_time : Fate::failed, explanation);
    const auto disruption = reason == "Evicted" ? explanation : condition_of(item, "DisruptionTarget", "True");
    const bool has_ended = pod.listed.phase == Phase::ended;
    if (pod.is_being_deleted || (has_ended && disruption)) {
        set_end(pod, Fate::taken_away, disruption.value_or("deleted"));
        // On a node that has failed, a pod seems to run for ever. The time of its deletion includes its grace.
        const bool is_overdue =
            pod.is_being_deleted && parse_rfc3339(text_at(item, "/metadata/deletionTimestamp")) < wall_clock();
        if (pod.is_up && !has_ended && !is_overdue) pod.listed.phase = Phase::ending;
    }
    return pod;
}

// Such as 500m, 2, 64Gi or 1k.
std::optional<double> to_quantity(std::string_view text) {
    constexpr std::string_view powers = "kmgtpe";
    const size_t unit_at = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto number = to_number(text.substr(0, unit_at));
    const std::string_view unit = text.substr(unit_at);
    if (!number || unit.empty()) return number;
    if (unit == "m") return *number / 1000;
    const size_t power = powers.find(lower_letter(unit[0]));
    if (power == std::string_view::npos) return std::nullopt;
    return *number * std::pow(unit.ends_with('i') ? 1024 : 1000, power + 1);
}

// The amounts after a word of "requested: cpu=1,pods=1, used: cpu=8,pods=2, limited: cpu=8,pods=2".
std::map<std::string, double> amounts_after(std::string_view word, const std::string& message) {
    const Strings words = split(message, " ;");
    const auto found = std::ranges::find(words, word);
    std::map<std::string, double> amounts;
    for (const std::string& entry : words.end() - found > 1 ? split(found[1], ",") : Strings()) {
        const Strings sides = split(entry, "=");
        if (const auto amount = sides.size() == 2 ? to_quantity(sides[1]) : std::nullopt) amounts[sides[0]] = *amount;
    }
    return amounts;
}

}  // namespace

std::vector<Pod> parse_pods(std::string_view json) {
    const json::Value list = json::parse(json);
    std::vector<Pod> pods;
    for (const json::Value& item : items_at(list, "/items")) {
        const std::string name = text_at(item, "/metadata/name");
        if (const auto number = to_integer(name.substr(name.rfind('-') + 1))) pods.push_back(read_pod(item, *number));
    }
    return pods;
}

std::map<std::string, std::string> parse_warnings(std::string_view json) {
    const json::Value list = json::parse(json);
    std::map<std::string, std::string> warnings;
    for (const json::Value& event : items_at(list, "/items")) {
        // That one is about the time before the pod had a node.
        if (text_at(event, "/reason") != "FailedScheduling")
            warnings[text_at(event, "/involvedObject/name")] = reason_and_message(event);
    }
    return warnings;
}

bool is_for_a_full_quota(const std::string& message, int pods) {
    if (!mentions_any(message, {"exceeded quota", "status unknown for quota"})) return false;
    const auto limits = amounts_after("limited:", message);
    return std::ranges::none_of(amounts_after("requested:", message), [&](const auto& requested) {
        return limits.contains(requested.first) && pods * requested.second > limits.at(requested.first);
    });
}

Trouble trouble_with(const os::CommandResult& result) {
    const std::string message = result.complaint();
    const bool is_refusal = result.exit_code == 127 ||
                            mentions_any(message, {"(Forbidden)", "(BadRequest)", "(NotFound)", "(Invalid)",
                                                   " is invalid", "denied the request", "context was not found"});
    return {"kubectl: " + message, !is_refusal || is_for_a_full_quota(message)};
}

}  // namespace berth::pool::kubernetes
