// The backend that rents pods, through kubectl.
#include <fcntl.h>

#include <deque>
#include <future>

#include "base/json_mapping.h"
#include "os/files.h"
#include "pool/backends.h"
#include "pool/kubernetes/answers.h"
#include "pool/kubernetes/manifest.h"

namespace berth::pool::kubernetes {

// Where a pool's pods are. It is kept in a file, so that `kubectl config use-context` does not move the pool.
struct Location {
    Strings configured;  // It has the context and the namespace of the config that this was found for.
    std::string context;
    std::string in_namespace;
};
BOOST_DESCRIBE_STRUCT(Location, (), (configured, context, in_namespace))

}  // namespace berth::pool::kubernetes

BERTH_JSON(berth::pool::kubernetes::Location);

namespace berth::pool {
namespace kubernetes {
namespace {

// Each is a kubectl of some 50M.
constexpr size_t most_starts_at_once = 8;

// A stream that was cut short must not pass for the file.
constexpr const char* receive_file = R"sh(head -c "$1" >"$0.$$" && (($(wc -c <"$0.$$") == $1)) &&
chmod "$2" "$0.$$" && mv "$0.$$" "$0")sh";

struct Pods {
    std::vector<Pod> found;
    std::optional<Trouble> trouble;
};

class KubernetesBackend : public Backend {
public:
    KubernetesBackend(PoolSettings settings, Site site) : settings_(std::move(settings)), site_(std::move(site)) {
        site_.program = program_in_pod;
        const auto known = os::read_file(location_file());
        location_ = known ? from_json<Location>(*known) : locate();
    }

    Submitted submit(int64_t first, int count) override {
        if (has_moved())
            return {.trouble = Trouble{"its pods of the earlier context or namespace have yet to go", true}};
        os::replace_file(location_file(), to_json(location_));
        return create(first, count, "none");
    }

    Submitted submit_together(int64_t first, int count) override {
        Submitted submitted = submit(first, count);
        if (auto& trouble = submitted.trouble;
            trouble && is_for_a_full_quota(trouble->message) && !is_for_a_full_quota(trouble->message, count))
            trouble = Trouble{fmt::format("{} pods at once never fit; {}", count, trouble->message)};
        return submitted;
    }

    // It also starts the worker in each pod that has come up, and deletes the pods that have ended.
    Listing list() override {
        Pods pods = get_pods();
        if (has_moved() && pods.found.empty() && !(pods.trouble && pods.trouble->passing)) {
            os::remove_quietly(location_file());
            location_ = locate();
            pods = get_pods();
        }
        if (pods.trouble) return {.trouble = pods.trouble};
        start_workers(pods.found);
        explain_delays(pods.found);
        Listing listing;
        Strings ended;
        for (const Pod& pod : pods.found) {
            listing.allocations.push_back(pod.listed);
            if (pod.listed.phase != Phase::ended || pod.is_being_deleted) continue;
            ended.push_back(pod.listed.id);
            if (!pod.last_output.empty()) os::replace_file(site_.output_file(pod.listed.number), pod.last_output);
        }
        // One that is still there must not be forgotten.
        const auto trouble = ended.empty() ? std::nullopt : cancel(ended, false);
        for (Listed& listed : listing.allocations) {
            if (trouble && contains(ended, listed.id))
                listed = {listed.number, listed.id, Phase::ending, trouble->message};
        }
        return listing;
    }

    std::optional<Trouble> cancel(const Strings& ids, bool only_pending) override {
        if (!only_pending) {
            Strings arguments{"delete", "pods", "--wait=false", "--ignore-not-found"};
            std::ranges::copy(ids, std::back_inserter(arguments));
            return trouble_if_failed(kubectl(arguments));
        }
        Pods pods = get_pods();
        std::ranges::sort(pods.found, std::greater(), [](const Pod& pod) { return pod.listed.number; });
        for (const Pod& pod : pods.found) {
            if (!pods.trouble && !pod.is_bound && contains(ids, pod.listed.id)) pods.trouble = delete_if_unchanged(pod);
        }
        return pods.trouble;
    }

    std::optional<Trouble> try_rights_and_template() {
        if (has_moved()) location_ = locate();
        for (const std::string right : {"list pods", "create pods", "delete pods", "create pods --subresource=exec"}) {
            const auto result = kubectl(split("auth can-i " + right, " "));
            if (result.out.starts_with("no"))
                return Trouble{fmt::format("`kubectl auth can-i {}` says no; it needs the role `edit` in namespace {}",
                                           right, location_.in_namespace)};
            if (!result.ok()) return trouble_with(result);
        }
        const auto trouble = create(0, 1, "server").trouble;
        return trouble && is_for_a_full_quota(trouble->message) ? std::nullopt : trouble;
    }

private:
    static std::optional<Trouble> trouble_if_failed(const os::CommandResult& result) {
        return result.ok() ? std::nullopt : std::optional(trouble_with(result));
    }

    os::Path location_file() const { return site_.directory / "location"; }
    Strings configured() const { return {settings_.kube_context, settings_.kube_namespace}; }
    bool has_moved() const { return location_.configured != configured(); }

    // A server that runs in a pod has no kubeconfig, and kubectl then knows both by itself.
    Location locate() const {
        const auto view =
            os::run_command({"kubectl", "config", "view", "--minify", "--context=" + settings_.kube_context,
                             R"(--output=jsonpath={.contexts[0].name}{"\n"}{.contexts[0].context.namespace})"},
                            site_.environment, "", settings_.command_timeout);
        const Strings lines = split(view.out, "\n");
        if (!view.ok() || lines.empty()) return {configured(), settings_.kube_context, settings_.kube_namespace};
        return {configured(), lines[0],
                unless_empty(settings_.kube_namespace).value_or(lines.size() > 1 ? lines[1] : "default")};
    }

    os::CommandResult kubectl(const Strings& arguments, const os::Fd& input = os::file_in_memory("")) const {
        Strings argv{"kubectl", "--context=" + location_.context, "--namespace=" + location_.in_namespace};
        std::ranges::copy(arguments, std::back_inserter(argv));
        os::CommandResult result = os::run_command(argv, site_.environment, input, settings_.command_timeout);
        // Warnings, and log lines such as "E0104 16:40:12 ...", would bury its conclusion.
        Strings lines = split(result.err, "\n");
        std::erase_if(lines, [](const std::string& line) {
            return line.starts_with("Warning: ") ||
                   (contains(std::string_view("EWI"), line[0]) && to_integer(line.substr(1, 4)));
        });
        result.err = join(lines, "\n");
        return result;
    }

    Submitted create(int64_t first, int count, const std::string& dry_run) const {
        Submitted submitted;
        try {
            const std::string draft = draft_pod(settings_, site_);
            for (int64_t number = first; number < first + count && !submitted.trouble; ++number) {
                submitted.trouble =
                    trouble_if_failed(kubectl({"create", "--filename=-", "--dry-run=" + dry_run},
                                              os::file_in_memory(finish_pod(draft, settings_, site_, number))));
                if (!submitted.trouble) submitted.ids.push_back(pod_name(settings_, site_, number));
            }
        } catch (const Error& error) {
            submitted.trouble = Trouble{error.what()};
        }
        return submitted;
    }

    Pods get_pods() const {
        const auto result = kubectl({"get", "pods", "--output=json", "--selector=" + pool_selector(settings_, site_)});
        return result.ok() ? Pods{parse_pods(result.out)} : Pods{.trouble = trouble_with(result)};
    }

    // `kubectl delete` would also take a pod that has got a node since it was read. Here that is a conflict.
    std::optional<Trouble> delete_if_unchanged(const Pod& pod) const {
        const boost::json::object options{
            {"preconditions", boost::json::object{{"resourceVersion", pod.resource_version}}}};
        const auto result =
            kubectl({"delete", "--filename=-",
                     fmt::format("--raw=/api/v1/namespaces/{}/pods/{}", pod.in_namespace, pod.listed.id)},
                    os::file_in_memory(json::text_of(options)));
        return mentions_any(result.err, {"(Conflict)", "(NotFound)"}) ? std::nullopt : trouble_if_failed(result);
    }

    os::CommandResult copy_into(const Pod& pod, const os::Fd& file, const char* path, const char* mode) const {
        const Bytes size = os::file_size(fmt::format("/proc/self/fd/{}", file.get()));
        return kubectl({"exec", "--stdin", pod.listed.id, "--container", worker_container, "--", "bash", "-c",
                        receive_file, path, std::to_string(size), mode},
                       file);
    }

    // A worker's output file is made once it has been started. To start it twice does no harm.
    void start_worker(Pod& pod) const {
        os::CommandResult result;
        if (settings_.program.empty())
            result = copy_into(pod, os::open_file(os::running_executable, O_RDONLY), program_in_pod, "755");
        if (result.ok()) {
            const os::Fd script = os::file_in_memory(script_with_secret(settings_, site_, pod.listed.number));
            result = copy_into(pod, script, script_in_pod, "600");
        }
        if (result.ok()) return os::replace_file(site_.output_file(pod.listed.number), "");
        pod.listed.status = "berth cannot be copied into it: " + result.complaint();
    }

    void start_workers(std::vector<Pod>& pods) const {
        std::deque<std::future<void>> starts;
        for (Pod& pod : pods) {
            if (!pod.is_up || pod.listed.phase != Phase::running || os::exists(site_.output_file(pod.listed.number)))
                continue;
            if (starts.size() >= most_starts_at_once) starts[starts.size() - most_starts_at_once].wait();
            starts.push_back(std::async(std::launch::async, [&] { start_worker(pod); }));
        }
        for (auto& start : starts) start.get();
    }

    // That a volume cannot be mounted, for one, is only in the events.
    void explain_delays(std::vector<Pod>& pods) const {
        const auto is_delayed = [](const Pod& pod) { return pod.listed.phase == Phase::running && !pod.is_up; };
        if (std::ranges::none_of(pods, is_delayed)) return;
        const auto events =
            kubectl({"get", "events", "--output=json", "--field-selector=type=Warning,involvedObject.kind=Pod"});
        if (!events.ok()) return;
        const auto warnings = parse_warnings(events.out);
        for (Pod& pod : pods) {
            if (is_delayed(pod) && warnings.contains(pod.listed.id)) pod.listed.status = warnings.at(pod.listed.id);
        }
    }

    PoolSettings settings_;
    Site site_;
    Location location_;
};

}  // namespace
}  // namespace kubernetes

BackendType kubernetes_backend() {
    return {.make = make_backend<kubernetes::KubernetesBackend>,
            .allocation_name = "pod",
            .own_grant = [](const os::Environment& /*environment*/) { return Grant{.has_own_image = true}; },
            .check =
                [](const PoolSettings& settings, const Site& site) {
                    return kubernetes::KubernetesBackend(settings, site).try_rights_and_template();
                },
            .check_passed = "it has the rights that it needs, and the cluster accepts its pod",
            .has_machines_like_this_one = false};
}

}  // namespace berth::pool
