#include "cli/follow.h"

#include <unistd.h>

#include "cli/terminal.h"

namespace berth::cli {
namespace {

// Keeps a request's path well within the server's limit on headers.
constexpr ptrdiff_t ranges_per_request = 1000;

}  // namespace

LogReader::LogReader(Client& client, JobId job, std::optional<int64_t> tail) : client_(client), job_(job) {
    if (tail) query_["tail"] = std::to_string(*tail);
}

LogReader::Piece LogReader::next(Duration wait) {
    if (wait > 0s) query_["wait"] = fmt::format("{}ms", wait.count());
    net::HttpResponse response = client_.send({.path = job_path(job_, "/log"), .query = query_});
    query_ = {{"cursor", response.header(api::log_header::cursor)}, {"state", response.header(api::log_header::state)}};
    return {std::move(response.body), response.header(api::log_header::stream) == "err",
            static_cast<int>(to_integer(response.header(api::log_header::attempt)).value_or(0)),
            parse_code<JobState>(query_["state"])};
}

void copy_log(LogReader reader, bool follow, const std::function<void()>& on_waiting) {
    int attempt_shown = 0;
    for (Duration wait = 0s;;) {
        const LogReader::Piece piece = reader.next(wait);
        if (!piece.bytes.empty()) {
            if (attempt_shown != 0 && piece.attempt != attempt_shown) say(fmt::format("attempt {}:", piece.attempt));
            attempt_shown = piece.attempt;
            print_to(piece.is_stderr ? STDERR_FILENO : STDOUT_FILENO, piece.bytes);
        } else if (!follow || has_ended(piece.state)) {
            return;
        } else if (piece.state != JobState::running) {
            on_waiting();
        }
        if (follow) wait = piece.state == JobState::running ? 50s : 2s;
    }
}

api::Progress await_jobs(Client& client, const IdRanges& ids, Duration interval,
                         const std::function<void(const api::Progress&)>& on_progress) {
    api::Progress overall{.total = count_ids(ids), .unfinished = count_ids(ids), .exit_code = 0};
    for (auto first = ids.begin(); first != ids.end();) {
        const auto last = first + std::min(ids.end() - first, ranges_per_request);
        const net::Fields query{{"ids", format_ids({first, last})}, {"wait", fmt::format("{}ms", interval.count())}};
        const auto part = client.get<api::Progress>("/v1/progress", query);
        client.be_patient();
        if (!part.exit_code) {
            on_progress({overall.total, overall.unfinished - part.total + part.unfinished, 0, {}, part.message});
            continue;
        }
        overall.unfinished -= part.total;
        overall.unsuccessful += part.unsuccessful;
        if (overall.exit_code == 0) {
            overall.exit_code = part.exit_code;
            overall.message = part.message;
        }
        first = last;
    }
    return overall;
}

int report_end(const api::Progress& progress) {
    if (progress.unsuccessful > 1) {
        say(fmt::format("{} of {} jobs did not succeed; the first: {}", progress.unsuccessful, progress.total,
                        progress.message));
    } else if (progress.unsuccessful == 1) {
        say(progress.message);
    }
    return progress.exit_code.value();
}

}  // namespace berth::cli
