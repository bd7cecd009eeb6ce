#include "client/slurm/listing.h"

#include <cmath>

#include "client/choice.h"
#include "client/follow.h"
#include "client/slurm/job/job_variables.h"
#include "client/slurm/nodes.h"
#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/values.h"

namespace berth::slurm {
namespace {

constexpr SlurmState pending{"PENDING", "PD"};
constexpr SlurmState running{"RUNNING", "R"};
constexpr SlurmState completing{"COMPLETING", "CG"};
constexpr SlurmState completed{"COMPLETED", "CD"};
constexpr SlurmState cancelled{"CANCELLED", "CA"};
constexpr SlurmState failed{"FAILED", "F"};
constexpr SlurmState timed_out{"TIMEOUT", "TO"};
constexpr SlurmState out_of_memory{"OUT_OF_MEMORY", "OOM"};
constexpr SlurmState node_failed{"NODE_FAIL", "NF"};

// Tools ask for these too, but no job here is ever in one.
constexpr std::string_view other_states =
    "all bf boot_fail cf configuring dl deadline pr preempted rq requeued rs resizing rv revoked s suspended se "
    "special_exit st stopped";

std::vector<SlurmState> slurm_states_of(JobState state) {
    if (state == JobState::running) return {running, completing};
    if (state == JobState::failed) return {failed, timed_out, out_of_memory, node_failed};
    return {state == JobState::succeeded ? completed : state == JobState::cancelled ? cancelled : pending};
}

bool names_state(const std::string& word, SlurmState state) {
    return equal_ignoring_case(word, state.name) || equal_ignoring_case(word, state.code);
}

bool wants_state(const Filter& filter, SlurmState state) {
    return filter.states.empty() || std::ranges::any_of(filter.states, [&](const std::string& word) {
               return names_state(word, state) || equal_ignoring_case(word, "all");
           });
}

void check_state(const std::string& word) {
    const auto is_it = std::bind_front(names_state, word);
    const auto has_it = [&](const std::string& code) {
        return std::ranges::any_of(slurm_states_of(parse_code<JobState>(code)), is_it);
    };
    if (std::ranges::none_of(all_codes<JobState>(), has_it) && !contains(split(other_states, " "), lower(word)))
        fail(Fault::refused, "Invalid job state specified: {}", word);
}

bool is_open_to(const Strings& wanted, const std::string& value) {
    return wanted.empty() || contains(wanted, value);
}

class Lister {
public:
    Lister(Client& client, const Filter& filter, const std::function<void(const Entry&)>& visit)
        : client_(client), filter_(filter), visit_(visit) {}

    void list(const Submission& submission, const IdRanges& ids) const {
        const Entry any{submission, submission.row.job};
        if (!is_open_to(filter_.users, any.job.user) || !is_open_to(filter_.names, any.name()) ||
            !is_open_to(filter_.partitions, any.partition()) ||
            !is_open_to(filter_.accounts, any.option("account").value_or("")) ||
            !is_open_to(filter_.qualities, any.option("qos").value_or("")))
            return;
        if (submission.ids().size() == 1) return offer({submission, submission.row.job, ids});
        for (const auto& [code, count] : submission.row.states) {
            const auto state = parse_code<JobState>(code);
            if (std::ranges::none_of(slurm_states_of(state), std::bind_front(wants_state, std::cref(filter_))))
                continue;
            for (const std::string& portion : in_portions(ids)) {
                const net::Fields query{{"ids", portion}, {"state", code}};
                state == JobState::queued || state == JobState::held ? list_waiting(submission, query)
                                                                     : list_one_by_one(submission, query);
            }
        }
    }

private:
    void offer(const Entry& entry) const {
        const auto is_on_it = [&](const api::NodeView& node) { return contains(filter_.nodes, node.worker); };
        if (wants_state(filter_, entry.state()) &&
            (filter_.nodes.empty() || std::ranges::any_of(entry.job.nodes, is_on_it)))
            visit_(entry);
    }

    // However many wait, they cost two requests.
    void list_waiting(const Submission& submission, const net::Fields& query) const {
        const IdRanges ids = ids_matching(client_, query);
        if (ids.empty()) return;
        net::Fields for_one = query;
        for_one["limit"] = "1";
        const auto first = client_.get<std::vector<api::JobView>>("/v1/jobs", for_one);
        if (first.empty()) return;
        if (!filter_.lists_each_task) return offer({submission, first[0], ids});
        for (const IdRange range : ids) {
            for (JobId id = range.first; id <= range.last; ++id) offer({submission, first[0], {IdRange::only(id)}});
        }
    }

    void list_one_by_one(const Submission& submission, const net::Fields& query) const {
        client_.each_job_matching(query,
                                  [&](const api::JobView& job) { offer({submission, job, {IdRange::only(job.id)}}); });
    }

    Client& client_;
    const Filter& filter_;
    const std::function<void(const Entry&)>& visit_;
};

}  // namespace

std::string Entry::task_ids() const {
    if (!submission.array) return "";
    IdRanges positions = ids;
    for (IdRange& range : positions) range = range.moved_by(-submission.ids().first);
    return count_ids(ids) == 1 ? std::to_string(submission.array->task_at(positions[0].first))
                               : submission.array->describe(positions);
}

std::string Entry::id() const {
    if (!submission.array) return std::to_string(raw_id());
    return fmt::format("{}_{}", submission.id(), count_ids(ids) == 1 ? task_ids() : '[' + task_ids() + ']');
}

std::string Entry::name() const {
    return job.name.empty() ? submission.row.title : job.name;
}

std::optional<std::string> Entry::option(const std::string& name) const {
    return submission.options ? submission.options->value(name) : std::nullopt;
}

std::string Entry::partition() const {
    return option("partition").value_or(default_partition);
}

SlurmState Entry::state() const {
    if (job.state == JobState::running && job.stopping) return completing;
    if (job.end_reason == EndReason::timeout) return timed_out;
    if (job.end_reason == EndReason::mem_exceeded || job.end_reason == EndReason::vram_exceeded) return out_of_memory;
    return job.end_reason == EndReason::lost ? node_failed : slurm_states_of(job.state).front();
}

std::string Entry::reason() const {
    if (job.end_reason == EndReason::timeout) return "TimeLimit";
    if (job.end_reason == EndReason::dependency) return "DependencyNeverSatisfied";
    if (job.state == JobState::failed) return "NonZeroExitCode";
    if (state().code != pending.code) return "None";
    if (job.verdict == Verdict::unschedulable) return "BadConstraints";
    if (job.locked) return "JobHeldAdmin";
    const std::map<Reason, std::string> names{{Reason::hold, "JobHeldUser"},
                                              {Reason::max_failures, "JobHeldUser"},
                                              {Reason::approval, "JobHeldAdmin"},
                                              {Reason::dependency, "Dependency"},
                                              {Reason::service, "Dependency"},
                                              {Reason::begin, "BeginTime"},
                                              {Reason::throttled, "JobArrayTaskLimit"},
                                              {Reason::reserved, "Priority"},
                                              {Reason::quota, "QOSResourceLimit"},
                                              {Reason::worker_offline, "ReqNodeNotAvail"},
                                              {Reason::downtime, "ReqNodeNotAvail"},
                                              {Reason::draining, "ReqNodeNotAvail"}};
    return job.reason && names.contains(*job.reason) ? names.at(*job.reason) : "Resources";
}

std::string Entry::dependency() const {
    return job.reason == Reason::dependency ? option("dependency").value_or("(null)") : "(null)";
}

std::string Entry::resources() const {
    const api::RequestView& each = job.request;
    return fmt::format(
        "cpu={}{}{},node={}", cpus(), each.gpus > 0 ? fmt::format(",gres/gpu={:.4g}", each.gpus * job.num_nodes) : "",
        each.mem_bytes > 0 ? ",mem=" + format_memory(each.mem_bytes * job.num_nodes) : "", job.num_nodes);
}

std::string Entry::node_list() const {
    Strings workers;
    for (const api::NodeView& node : job.nodes) workers.push_back(node.worker);
    return compress_host_list(workers);
}

int Entry::cpus() const {
    return static_cast<int>(std::ceil(job.request.cpus)) * job.num_nodes;
}

Duration Entry::elapsed() const {
    return job.started_at ? job.ended_at.value_or(wall_clock()) - *job.started_at : 0s;
}

std::string Entry::exit_code() const {
    const int code = job.exit_code.value_or(0);
    return code > 128 && job.end_reason != EndReason::exit ? fmt::format("0:{}", code - 128)
                                                           : fmt::format("{}:0", code);
}

Filter filter_from(Client& client, const Arguments& options, const api::ServerStatus& server) {
    Filter filter{.ids = split_list(join(options.values("jobs"), ",")),
                  .users = options.has("me") ? Strings{server.user} : list_of(options, "user"),
                  .names = list_of(options, "name"),
                  .partitions = list_of(options, "partition"),
                  .states = list_of(options, "state"),
                  .nodes = workers_in(client, join(options.values("nodelist"), ",")),
                  .accounts = list_of(options, "account"),
                  .qualities = list_of(options, "qos")};
    std::ranges::copy(list_of(options, "states"), std::back_inserter(filter.states));
    std::ranges::for_each(filter.states, check_state);
    return filter;
}

bool each_entry(Client& client, const Filter& filter, const std::function<void(const Entry&)>& visit) {
    const Lister lister(client, filter, visit);
    if (filter.ids.empty()) {
        const net::Fields query = filter.ended_within
                                      ? net::Fields{{"since", fmt::format("{}ms", filter.ended_within->count())}}
                                      : net::Fields();
        each_submission(client, query,
                        [&](const Submission& submission) { lister.list(submission, {submission.ids()}); });
        return true;
    }
    std::map<JobId, NamedJobs> by_submission;
    for (const std::string& id : filter.ids) {
        const auto jobs = find_jobs(client, id);
        if (!jobs) continue;
        std::ranges::copy(
            jobs->ids,
            std::back_inserter(by_submission.try_emplace(jobs->submission.ids().first, *jobs).first->second.ids));
    }
    for (const auto& [first, jobs] : by_submission) lister.list(jobs.submission, normalised(jobs.ids));
    return !by_submission.empty();
}

void each_entry_of(Client& client, const NamedJobs& jobs, const std::function<void(const Entry&)>& visit) {
    Lister(client, {}, visit).list(jobs.submission, jobs.ids);
}

}  // namespace berth::slurm
