#include "sched/accounts.h"

#include <cmath>

namespace berth::sched {
namespace {

constexpr Duration half_life = 7 * 24h;

// A start is charged this much at once, so that users take turns within one pass.
constexpr Duration start_charge = 1min;

// CPUs count for little, but enough to order users who run no GPU jobs.
double weight_of(const Claim& claim) {
    return share_as_cards(claim.total_share()) + static_cast<double>(claim.millicpus) * 1e-6;
}

double decayed(const PastUse& use, Time now) {
    return use.gpu_seconds * std::exp2(-std::max(0.0, as_seconds(now - use.at)) / as_seconds(half_life));
}

bool applies(const std::string& pattern, const std::string& name) {
    return pattern.empty() || pattern == name || (pattern == "*" && !name.empty());
}

std::string holder_of(const Quota& quota, const Request& request) {
    Strings parts;
    if (!quota.user.empty()) parts.push_back("user " + request.user);
    if (!quota.project.empty()) parts.push_back("project " + request.project);
    return parts.empty() ? "this server" : join(parts, " in ");
}

}  // namespace

// A gang counts as one job, from its first part's start to its last part's end.
bool Accounts::is_first_or_last_part(const RunningAttempt& attempt, int sign) {
    if (attempt.nodes == 1) return true;
    const auto key = std::pair(attempt.first_launch(), attempt.batch);
    const int parts = running_parts_[key] += sign;
    if (parts == 0) running_parts_.erase(key);
    return parts == (sign > 0 ? 1 : 0);
}

void Accounts::count(const RunningAttempt& attempt, int sign) {
    const int jobs = is_first_or_last_part(attempt, sign) ? sign : 0;
    const auto key = std::pair(attempt.user, attempt.project);
    Holding& holding = by_user_and_project_[key];
    holding.gpus += sign * attempt.claim.total_share();
    holding.jobs += jobs;
    if (holding.jobs == 0) by_user_and_project_.erase(key);
    running_in_batch_[attempt.batch] += jobs;
    if (running_in_batch_[attempt.batch] == 0) running_in_batch_.erase(attempt.batch);
    if (sign > 0 && !attempt.probe.empty()) running_probes_[attempt.probe] = attempt.launch.job;
    if (sign < 0) running_probes_.erase(attempt.probe);

    User& user = users_[attempt.user];
    user.weight += sign * weight_of(attempt.claim);
    user.weighted_starts += sign * weight_of(attempt.claim) * as_seconds(attempt.started_at.time_since_epoch());
    user.jobs += sign;
    if (user.jobs == 0) user = {.past = user.past};  // drops the rounding errors
}

void Accounts::open(const RunningAttempt& attempt) {
    count(attempt, 1);
}

void Accounts::close(const RunningAttempt& attempt, Time now) {
    count(attempt, -1);
    PastUse& past = users_[attempt.user].past;
    past = {decayed(past, now) + weight_of(attempt.claim) * std::max(0.0, as_seconds(now - attempt.started_at)), now};
}

double Accounts::standing(const std::string& user, Time now) const {
    const auto found = users_.find(user);
    if (found == users_.end()) return 0;
    const User& account = found->second;
    const double running = account.weight * as_seconds(now.time_since_epoch() + start_charge) - account.weighted_starts;
    return decayed(account.past, now) + std::max(0.0, running);
}

PastUse Accounts::past_use(const std::string& user) const {
    const auto found = users_.find(user);
    return found == users_.end() ? PastUse{} : found->second.past;
}

Accounts::Holding Accounts::held_under(const Quota& quota, const Request& request) const {
    Holding total;
    for (const auto& [key, holding] : by_user_and_project_) {
        if (!quota.user.empty() && key.first != request.user) continue;
        if (!quota.project.empty() && key.second != request.project) continue;
        total.gpus += holding.gpus;
        total.jobs += holding.jobs;
    }
    return total;
}

std::optional<Limit> Accounts::limit_on(const Shape& shape, Share share, const std::vector<Quota>& quotas) const {
    const Request& request = shape.request;
    share *= request.node_count();
    std::optional<Limit> limit;
    const auto running = running_in_batch_.find(shape.throttled_batch);
    if (shape.max_running > 0 && running != running_in_batch_.end() && running->second >= shape.max_running) {
        limit = {Reason::throttled, false, fmt::format("its batch is at --max-running {}", shape.max_running)};
    }
    if (const auto probe = running_probes_.find(request.probe); probe != running_probes_.end()) {
        limit = {Reason::measuring, false, fmt::format("--vram auto first measures job {}", probe->second)};
    }
    for (const Quota& quota : quotas) {
        if (!applies(quota.user, request.user) || !applies(quota.project, request.project)) continue;
        const Holding held = held_under(quota, request);
        if (share > 0 && quota.max_gpus && held.gpus + share > *quota.max_gpus) {
            limit = {Reason::quota, share > *quota.max_gpus,
                     fmt::format("{} has a quota of {} GPUs and holds {}", holder_of(quota, request),
                                 format_share(*quota.max_gpus), format_share(held.gpus))};
            if (limit->for_ever) {
                limit->detail = fmt::format("the job alone is over the quota of {}, {} GPUs", holder_of(quota, request),
                                            format_share(*quota.max_gpus));
                break;
            }
        }
        if (quota.max_running && held.jobs >= *quota.max_running) {
            limit = {Reason::quota, *quota.max_running == 0,
                     fmt::format("{} has a quota of {} and runs {}", holder_of(quota, request),
                                 counted(*quota.max_running, "job"), held.jobs)};
            if (limit->for_ever) break;
        }
    }
    return limit;
}

}  // namespace berth::sched
