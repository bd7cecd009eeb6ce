#include "pool/kubernetes/manifest.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/json_mapping.h"
#include "os/machine.h"
#include "pool/kubernetes/answers.h"

namespace berth::pool::kubernetes {
namespace {

using boost::json::array;
using boost::json::object;

constexpr const char* pool_label = "berth-pool";

// An evicted worker takes up to 90 s to stop its jobs and hand their files over.
constexpr int seconds_of_grace = 120;

// A pool's name need not be a valid label.
std::string pool_label_value(const PoolSettings& settings, const Site& site) {
    return sha256_hex(name_prefix(settings, site)).substr(0, 20);
}

// A pod whose server has gone ends by itself, so that it does not hold its cards for ever.
array waiting_command(const PoolSettings& settings) {
    const std::string script = fmt::format(
        R"sh(trap exit TERM
chmod +t "${{0%/*}}" 2>/dev/null
until [[ -e $0 ]]; do
    ((SECONDS < {})) || {{ echo "berth's server did not start a worker in this pod"; exit 1; }}
    sleep 0.2
done
TMPDIR=${{TMPDIR:-${{0%/*}}}} exec bash "$0")sh",
        std::chrono::ceil<std::chrono::seconds>(settings.join_timeout).count());
    return {"bash", "-c", script, script_in_pod};
}

object worker_of(const PoolSettings& settings) {
    // Kubernetes takes these as the requests too.
    object limits{{"cpu", std::to_string(settings.millicpus / 1000)}};
    if (settings.mem > 0) limits["memory"] = std::to_string(settings.mem);
    if (settings.gpus > 0) limits["nvidia.com/gpu"] = std::to_string(settings.gpus);
    return {
        {"name", worker_container},
        {"image", settings.image},
        {"resources", object{{"limits", limits}}},
        {"terminationMessagePolicy", "FallbackToLogsOnError"},
        {"volumeMounts", array{object{{"name", "berth"}, {"mountPath", os::Path(script_in_pod).parent_path().string()}},
                               object{{"name", "berth-shm"}, {"mountPath", "/dev/shm"}}}}};
}

object plain_pod(const PoolSettings& settings) {
    object spec{{"containers", array{json::Value(worker_of(settings))}},
                {"terminationGracePeriodSeconds", seconds_of_grace},
                {"automountServiceAccountToken", false},
                // A service named berth would set BERTH_PORT.
                {"enableServiceLinks", false},
                // The usual /dev/shm has 64M, which is too little for PyTorch's data loaders.
                {"volumes", array{object{{"name", "berth"}, {"emptyDir", object()}},
                                  object{{"name", "berth-shm"}, {"emptyDir", object{{"medium", "Memory"}}}}}}};
    if (settings.program.empty())
        spec["nodeSelector"] = object{{"kubernetes.io/arch", os::architecture() == "x86_64" ? "amd64" : "arm64"}};
    return {{"apiVersion", "v1"},
            {"kind", "Pod"},
            {"metadata", object{{"labels", object{{"app.kubernetes.io/managed-by", "berth"}}}}},
            {"spec", spec}};
}

object& section_of(object& parent, std::string_view name) {
    json::Value& section = parent[name];
    return section.is_object() ? section.get_object() : section.emplace_object();
}

}  // namespace

std::string pod_name(const PoolSettings& settings, const Site& site, int64_t number) {
    constexpr size_t longest_prefix = 50;
    std::string name = lower(name_prefix(settings, site)).substr(0, longest_prefix);
    std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
    return fmt::format("{}{}{}", name, name.ends_with('-') ? "" : "-", number);
}

std::string pool_selector(const PoolSettings& settings, const Site& site) {
    return fmt::format("{}={}", pool_label, pool_label_value(settings, site));
}

std::string draft_pod(const PoolSettings& settings, const Site& site) {
    std::string plain = json::text_of(plain_pod(settings));
    if (settings.pod_template.empty()) return plain;
    // Only this kind of merge knows that containers and volumes are matched by their names.
    const auto merged = os::run_command({"kubectl", "patch", "--local", "--filename=-", "--type=strategic",
                                         "--output=json", "--patch-file=" + settings.pod_template},
                                        site.environment, plain, settings.command_timeout);
    if (!merged.ok()) fail(Fault::refused, "pod_template: {}", merged.complaint());
    return merged.out;
}

std::string finish_pod(const std::string& draft, const PoolSettings& settings, const Site& site, int64_t number) {
    object pod = json::parse(draft).as_object();
    if (pod["kind"] != "Pod") fail(Fault::refused, "pod_template: its kind is {}, not Pod", json::text_of(pod["kind"]));
    object& metadata = section_of(pod, "metadata");
    metadata["name"] = pod_name(settings, site, number);
    metadata.erase("namespace");
    section_of(metadata, "labels")[pool_label] = pool_label_value(settings, site);
    object& spec = section_of(pod, "spec");
    spec["restartPolicy"] = "Never";
    array none;
    for (json::Value& each : spec["containers"].is_array() ? spec["containers"].get_array() : none) {
        object& container = each.as_object();
        if (container["name"] == worker_container) {
            container["command"] = waiting_command(settings);
            container.erase("args");
        } else if (!container.contains("image")) {
            fail(Fault::refused, "pod_template: the container {} has no image; berth's own is named \"{}\"",
                 json::text_of(container["name"]), worker_container);
        }
    }
    return json::text_of(pod);
}

}  // namespace berth::pool::kubernetes
