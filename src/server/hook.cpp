#include "server/hook.h"

#include "api/variables.h"
#include "base/json.h"
#include "base/log.h"
#include "os/spawn.h"
#include "server/views/job_views.h"

namespace berth::server {

std::string Hook::input_for(const core::State& state, JobId id) {
    const auto job = state.jobs.find(id);
    return job && job->end ? to_json(views::view_job(state, {.admin = true}, id)) + '\n' : "";
}

void Hook::deliver(const core::Outbox& outbox) {
    const Strings& command = core_.config().server.on_job_end;
    may_be_due_ = may_be_due_ || outbox.has_due_hooks;
    // A call that cannot be recorded would be made again and again.
    if (command.empty() || !may_be_due_ || is_calling_ || core_.storage_error()) return;
    core_.read([&](const core::State& state) {
        const auto due = state.store().first_due_hooks();
        may_be_due_ = due.has_value();
        if (due) call(command, due->input.empty() ? input_for(state, due->ids.first) : due->input);
    });
}

void Hook::call(const Strings& command, std::string job) {
    is_calling_ = true;
    const auto run = [command, job = std::move(job)] {
        if (job.empty()) return;
        os::Environment environment = os::own_environment();
        api::remove_own_variables(environment);
        const auto result = os::run_command(command, environment, job, 30s);
        if (!result.ok()) log::warn("on_job_end failed: {}", result.complaint());
    };
    loop_.offload(run, lifetime_.guard([this] {
        is_calling_ = false;
        core_.transact([](core::State& state) { state.store().drop_first_due_hook(); });
    }));
}

}  // namespace berth::server
