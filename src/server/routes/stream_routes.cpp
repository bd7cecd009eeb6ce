// A job's output and input.
#include <fmt/format.h>

#include "server/links/attendance.h"
#include "server/routes/routes.h"
#include "server/views/job_use.h"
#include "server/views/job_views.h"

namespace berth::server {
namespace {

net::HttpResponse response_with(LogPiece piece, JobState state) {
    net::HttpResponse response{.headers = {{"content-type", "application/octet-stream"},
                                           {api::log_header::cursor, piece.next.text()},
                                           {api::log_header::stream, code_of(piece.stream)},
                                           {api::log_header::attempt, std::to_string(piece.attempt)},
                                           {api::log_header::state, code_of(state)}},
                               .body = std::move(piece.bytes)};
    if (!piece.switches.empty())
        response.headers[api::log_header::switches] = fmt::format("{}", fmt::join(piece.switches, ","));
    if (piece.follows_a_loss) response.headers[api::log_header::missing] = "true";
    return response;
}

Reply await_output(const LogFiles& logs, const Job& job, LogCursor seen) {
    Awaited awaited{.job = job.id()};
    for (const auto stream : {api::Stream::out, api::Stream::err}) {
        if (job.state == JobState::running)
            awaited.logs.emplace_back(logs.path({job.id(), seen.launch}, stream), seen.in(stream));
    }
    return poll_until(std::move(awaited));
}

// Later attempts are dropped from the job, and the cursor is moved past the earlier ones.
void keep_to_attempt(int64_t attempt, Job& job, LogCursor& from) {
    const auto launch = views::numbered_attempt(job, attempt).first_launch();
    job.attempts.keep_first(static_cast<size_t>(attempt));
    if (from.launch < launch) from = {.launch = launch, .rank = from.rank};
}

Reply read_log(const Call& call) {
    if (call.caller.read_only) fail(Fault::forbidden, "a read-only token reads no log");
    Job job = call.state.jobs.get(call.job_id());
    const auto batch = call.state.jobs.batch(job.batch);
    if (!views::may_read_log(call.caller, *batch)) {
        fail(Fault::forbidden,
             "job {} belongs to {}; you can read only your own jobs' logs, and those that --share opens to you",
             job.id(), batch->request.user);
    }
    const LogFiles& logs = call.controls.logs();
    const auto cursor = call.request.parameter("cursor");
    LogCursor from = cursor ? LogCursor::parse(*cursor) : LogCursor{};
    from.rank = call.rank_in(job);
    if (const auto attempt = call.number("attempt", 1, INT32_MAX)) keep_to_attempt(*attempt, job, from);
    const auto lines = cursor || job.attempts.empty() ? std::nullopt : call.number("tail", 0, INT64_MAX);
    const bool state_is_news = call.request.parameter("state").value_or(code_of(job.state)) != code_of(job.state);
    auto end = call.request.parameter("tail") ? std::nullopt : logs.end_if_reached(job, from);
    if (call.flag("attending") && batch->request.user == call.caller.user)
        call.controls.attendance().note_read(job, from, end && job.end);
    if (end) {
        end->follows_a_loss = job.end && !logs.has_all_output(job, from.rank);
        if (!job.end && call.may_wait && !state_is_news) return await_output(logs, job, end->next);
        return response_with(*end, job.state);
    }
    const api::Stream for_notices = batch->separate_stderr ? api::Stream::err : api::Stream::out;
    Reply reply;
    // Finding a tail can mean reading many megabytes.
    reply.off_the_loop = [logs, job, from, lines, mixed = call.flag("mixed"), screen = call.flag("screen"),
                          for_notices] {
        const LogCursor start = lines ? logs.tail(job, from.rank, *lines, screen) : from;
        net::HttpResponse response = response_with(logs.read(job, start, mixed, for_notices), job.state);
        if (lines && start.out + start.err > 0)
            response.headers[api::log_header::skipped] = std::to_string(start.out + start.err);
        return response;
    };
    return reply;
}

Reply attend(const Call& call) {
    const auto batch = call.state.jobs.batch(call.own_job("attends it").batch);
    return stream_reply(call, nullptr,
                        [&controls = call.controls, batch, is_local = call.request.peer_uid.has_value()] {
                            return controls.attendance().attend(*batch, is_local);
                        });
}

Job job_to_feed(const Call& call) {
    Job job = call.own_job("gives it input");
    if (!call.state.jobs.batch(job.batch)->request.needs_input)
        fail(Fault::refused, "job {} was not started with --input", job.id());
    return job;
}

api::InputProgress input_progress(const core::State& state, const Job& job) {
    if (job.state != JobState::running) return {.closed = job.end.has_value()};
    if (job.attempts.back().part(0).outcome) return {.closed = true};
    return state.roster.input_of(job);
}

// The server keeps none of it. A piece that does not get through is sent again by the client.
Reply pass_input(const Call& call, core::State& state) {
    const Job job = job_to_feed(call);
    if (std::ssize(call.request.body) > api::largest_input_piece)
        fail(Fault::too_large, "a piece of input is over the limit of {}", format_size(api::largest_input_piece));
    const Bytes offset = call.number("offset", 0, INT64_MAX / 2).value_or(0);
    if (job.state == JobState::running) {
        state.tell(job.attempts.back().part(0).worker,
                   {.input = api::InputPiece{
                        job.launch_of(job.attempts.back().part(0)), offset, {call.request.body}, call.flag("last")}});
    }
    return json(input_progress(state, job));
}

Reply await_input(const Call& call) {
    const Job job = job_to_feed(call);
    const api::InputProgress progress = input_progress(call.state, job);
    const bool is_through =
        progress.closed || progress.taken >= call.number("offset", 0, INT64_MAX).value_or(INT64_MAX);
    return call.may_wait && !is_through ? poll_until({.job = job.id()}) : json(progress);
}

}  // namespace

std::vector<Route> stream_routes() {
    return {{"GET", "/v1/jobs/{id}/log", read_log, "node attempt cursor tail screen mixed attending state"},
            {"POST", "/v1/jobs/{id}/attend", attend},
            {"POST", "/v1/jobs/{id}/input", pass_input, "offset last"},
            {"GET", "/v1/jobs/{id}/input", await_input, "offset"}};
}

}  // namespace berth::server
