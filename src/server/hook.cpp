#include "server/hook.h"

#include "api/variables.h"
#include "base/json.h"
#include "base/log.h"
#include "os/spawn.h"
#include "server/views/job_views.h"

namespace berth::server {
namespace {

constexpr const char* due_hooks_record = "due_hooks";

}  // namespace

void Hook::add(const IdRanges& ended) {
    if (core_.config().server.on_job_end.empty()) return;
    if (!std::exchange(is_loaded_, true)) {
        const std::string stored = core_.state().store().record("server", due_hooks_record).value_or("");
        for (const IdRange ids : stored.empty() ? IdRanges() : parse_ids(stored)) due_.add(ids);
    }
    for (const IdRange ids : ended) due_.add(ids);
    if (!ended.empty()) save();
    if (!running_) run_next();
}

void Hook::save() {
    IdRanges ids = due_.within(IdRange::all());
    if (running_) ids.push_back(IdRange::only(*running_));
    core_.transact([text = format_ids(normalised(std::move(ids)))](core::State& state) {
        state.store().put_record("server", due_hooks_record, text);
    });
}

void Hook::run_next() {
    const Strings command = core_.config().server.on_job_end;
    const IdRanges due = due_.within(IdRange::all());
    if (command.empty() || due.empty()) return;
    const JobId id = running_.emplace(due.front().first);
    due_.remove(IdRange::only(id));

    std::string job;
    core_.read([&](const core::State& state) {
        const auto stored = state.jobs.find(id);
        if (stored && stored->end) job = to_json(views::view_job(state, {.admin = true}, id)) + '\n';
    });
    const auto run = [command, job] {
        if (job.empty()) return;
        os::Environment environment = os::own_environment();
        api::remove_own_variables(environment);
        const auto result = os::run_command(command, environment, job, 30s);
        if (!result.ok()) log::warn("on_job_end failed: {}", result.complaint());
    };
    loop_.offload(run, lifetime_.guard([this] {
        running_.reset();
        save();
        run_next();
    }));
}

}  // namespace berth::server
