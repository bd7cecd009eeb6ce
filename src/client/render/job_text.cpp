#include "client/render/job_text.h"

#include "client/render/card_text.h"

#include <array>
#include <cmath>

namespace berth::cli {
namespace {

std::string headline(const Why& why) {
    switch (why.verdict) {
        case Verdict::running:
            return "is running " + why.summary;
        case Verdict::startable:
            return "would start now: it needs " + why.needs;
        case Verdict::waiting:
            return why.workers.empty() ? "waits: " + why.summary : "waits: it needs " + why.needs;
        case Verdict::unschedulable:
            return "is unschedulable: it needs " + why.needs;
        case Verdict::held:
            return "is held: " + why.summary;
        case Verdict::ended:
            break;
    }
    return "has ended: " + why.summary;
}

std::string where(const std::string& worker, const std::vector<api::CardShare>& gpus) {
    Strings cards;
    for (const auto& card : gpus) cards.push_back(std::to_string(card.index));
    return worker + (cards.empty() ? "" : ":" + join(cards, ","));
}

std::string others_among(size_t nodes) {
    return nodes > 1 ? fmt::format(" and {} more", nodes - 1) : "";
}

std::string whole_seconds(Duration duration) {
    return format_duration(std::chrono::floor<std::chrono::seconds>(duration));
}

// An estimate has no more digits than it deserves.
std::string roughly_until(Time time) {
    const Duration left = std::max<Duration>(1s, time - wall_clock());
    const Duration unit = left < 2min ? 1s : left < 2h ? 1min : left < 10h ? 10min : 1h;
    return format_duration((left + unit / 2) / unit * unit);
}

std::string describe_estimate(std::optional<Time> start, std::optional<Time> end) {
    const auto when = [](Time time) {
        return fmt::format("in about {} ({})", roughly_until(time), format_local_time(time));
    };
    Strings parts;
    if (start) parts.push_back("starts " + when(*start));
    if (end) parts.push_back("ends " + when(*end));
    return join(parts, ", ");
}

std::string brief_estimate(const api::QueueRow& row) {
    const bool has_begun = row.states.contains(code_of(JobState::running));
    Strings parts;
    if (row.job.estimated_start && !has_begun) parts.push_back("start ~" + roughly_until(*row.job.estimated_start));
    if (row.estimated_end && (parts.empty() || row.first_id != row.last_id))
        parts.push_back("end ~" + roughly_until(*row.estimated_end));
    return join(parts, ", ");
}

// Until it first started; or, for one that waits again, since its last attempt.
std::string time_waited(const api::JobView& job) {
    if (job.history.empty()) return whole_seconds(job.ended_at.value_or(wall_clock()) - job.submitted_at);
    if (job.state == JobState::queued || job.state == JobState::held)
        return whole_seconds(wall_clock() - job.history.back().ended_at.value_or(wall_clock()));
    return whole_seconds(job.history.front().started_at - job.submitted_at);
}

std::string time_run(const api::JobView& job) {
    Duration sum{};
    for (const api::AttemptView& attempt : job.history)
        sum += attempt.ended_at.value_or(wall_clock()) - attempt.started_at;
    return job.history.empty() ? "" : whole_seconds(sum);
}

Cell state_cell(const api::QueueRow& row) {
    if (row.first_id == row.last_id) return {code_of(row.job.state), colour_of(row.job.state)};
    Cell cell;
    for (const JobState state : {JobState::failed, JobState::running, JobState::queued, JobState::held,
                                 JobState::succeeded, JobState::cancelled}) {
        const auto count = row.states.find(code_of(state));
        if (count == row.states.end()) continue;
        if (cell.spans.size() > 1) cell.spans.push_back({", "});
        cell.spans.push_back({fmt::format("{} {}", count->second, count->first), colour_of(state)});
    }
    return cell;
}

std::string place_and_silence(const api::JobView& job) {
    constexpr Duration silence_worth_a_word = 1h;
    const Duration silence = job.usage.silent_for.value_or(0s);
    return "on " + where(job.worker.value_or(""), job.gpus) + others_among(job.nodes.size()) +
           (silence < silence_worth_a_word
                ? ""
                : ", silent for " + format_duration(std::chrono::floor<std::chrono::hours>(silence)));
}

std::string summary_for_list(const api::QueueRow& row) {
    const api::JobView& job = row.job;
    const bool is_batch = row.first_id != row.last_id;
    if (job.state == JobState::succeeded || (job.state == JobState::running && is_batch)) return "";
    if (job.state == JobState::running)
        return job.stopping || job.worker_offline || job.reason ? job.summary : place_and_silence(job);
    // When berth itself ended the job, its last line would pass for the cause.
    const bool line_adds_something =
        job.last_line && (job.end_reason == EndReason::exit || job.end_reason == EndReason::signal);
    const std::string summary = job.summary + (line_adds_something ? ": " + *job.last_line : "");
    return is_batch && has_ended(job.state) ? fmt::format("job {}: {}", job.id, summary) : summary;
}

Cell note_cell(const api::QueueRow& row) {
    const api::JobView& job = row.job;
    if (const auto stuck = std::ranges::find(row.groups, Verdict::unschedulable, &api::JobGroup::verdict);
        stuck != row.groups.end())
        return {fmt::format("{}: unschedulable: {}", stuck->jobs, stuck->summary), Colour::red};
    // Shorter than the summary, of which a narrow terminal would cut off the point.
    if (job.reason == Reason::gpu_opt_out && job.nearest_worker)
        return {"unschedulable: gpu = false on " + *job.nearest_worker, Colour::red};
    if (job.verdict == Verdict::unschedulable) return {"unschedulable: " + job.summary, Colour::red};
    Cell cell = summary_for_list(row);
    if (!row.noted) return cell;
    const Strings texts = notes_beside(cell.spans.front().text, row.noted->notes);
    if (texts.empty()) return cell;
    const std::string subject = row.first_id == row.last_id ? "" : fmt::format("job {}: ", row.noted->id);
    if (!cell.spans.front().text.empty()) cell.spans.push_back({"; "});
    cell.spans.push_back({subject + join(texts, "; "), Colour::yellow});
    return cell;
}

std::string brief_request(const api::JobView& job) {
    const auto& [gpus, vram, cpus, mem] = job.request;
    const int nodes = job.num_nodes;
    Strings parts;
    if (gpus > 0) parts.push_back(format_share(std::llround(gpus * whole_card)));
    if (vram > 0) parts.push_back(format_size(vram));
    return (nodes > 1 && !parts.empty() ? fmt::format("{} x ", nodes) : "") + join(parts, " with ");
}

std::string describe_gpus(const std::vector<api::CardShare>& gpus) {
    Strings cards;
    for (const auto& card : gpus) {
        cards.push_back(fmt::format("card {} ({:.4g}, {})", card.index, card.share, format_size(card.vram_bytes)));
    }
    return join(cards, ", ");
}

std::string describe_node(const api::NodeView& node) {
    Strings parts{fmt::format("{} ({})", node.worker, node.address.value_or(""))};
    if (!node.gpus.empty()) parts.push_back(describe_gpus(node.gpus));
    return join(parts, ", ") + ": " + node.outcome;
}

std::string describe_use(const api::JobView& job) {
    const api::UsageView& usage = job.usage;
    Strings parts;
    if (usage.gpu_utilization) parts.push_back("GPU " + format_percent(*usage.gpu_utilization));
    if (usage.cpus) parts.push_back(fmt::format("{:.1f} CPUs", *usage.cpus));
    if (usage.mem_bytes) parts.push_back(format_size(*usage.mem_bytes) + " of memory");
    if (usage.silent_for >= 1min) parts.push_back("no output for " + whole_seconds(*usage.silent_for));
    return join(parts, ", ");
}

std::string as_flags(const Resources& resources) {
    Strings words;
    for (const auto& [key, value] : resources) words.push_back(fmt::format("--{} {}", key, value));
    return join(words, " ");
}

std::string describe_commits(const api::JobView& job) {
    Strings parts;
    if (job.commit_at_submit) parts.push_back(job.commit_at_submit->substr(0, 12) + " at submit");
    if (job.commit_at_start) parts.push_back(job.commit_at_start->substr(0, 12) + " at start");
    return join(parts, ", ");
}

}  // namespace

Strings notes_beside(std::string_view summary, const std::vector<JobNote>& notes) {
    Strings texts;
    for (const JobNote& note : notes) {
        if (summary.find(note.text) == std::string_view::npos) texts.push_back(note.text);
    }
    return texts;
}

std::string format_why(const std::string& subject, const Why& why) {
    std::string text = subject + " " + printable(headline(why)) + "\n";
    size_t name_width = 0;
    bool says_it_all = why.workers.empty() && why.verdict != Verdict::unschedulable;
    for (const WorkerAnswer& worker : why.workers) {
        name_width = std::max(name_width, worker.name.size());
        says_it_all = says_it_all || why.summary == worker.detail || why.summary == worker.name + ": " + worker.detail;
    }
    for (const WorkerAnswer& worker : why.workers) {
        constexpr std::array colours{Colour::green, Colour::yellow, Colour::red};
        text += fmt::format("  {:{}}  {}  {}\n", printable(worker.name), name_width,
                            painted(fmt::format("{:5}", code_of(worker.fit)), colours[static_cast<size_t>(worker.fit)]),
                            printable(worker.detail));
    }
    if (!says_it_all) text += printable(why.summary) + "\n";
    if (why.estimated_start || why.estimated_end)
        text += "estimate: " + describe_estimate(why.estimated_start, why.estimated_end) + "\n";
    if (why.no_estimate)
        text += painted(fmt::format("no estimate{}: {}", why.estimated_start ? " of its end" : "",
                                    printable(*why.no_estimate)),
                        Colour::dim) +
                "\n";
    for (const auto& hint : why.hints) text += painted(printable(hint), Colour::dim) + "\n";
    return text;
}

std::string format_job(const api::JobView& job) {
    std::string text = fmt::format("{} {}\n", painted(fmt::format("job {}", job.id), Colour::bold),
                                   painted(code_of(job.state), colour_of(job.state)));
    const auto add = [&](const std::string& label, const std::string& value) {
        if (!value.empty()) text += fmt::format("  {:11} {}\n", label, printable(value));
    };
    const auto time = [](std::optional<Time> at) { return at ? format_local_time(*at) : ""; };
    Strings words;
    for (const auto& word : job.command) words.push_back(shell_quote(word));
    if (job.verdict == Verdict::unschedulable) add("why", "unschedulable: " + job.summary);
    if (job.verdict != Verdict::unschedulable) add(job.ended_at ? "result" : "why", job.summary);
    add("end reason", job.end_reason && job.end_reason != EndReason::exit ? code_of(*job.end_reason) : "");
    add("last line", job.end_reason == EndReason::launch_error ? "" : job.last_line.value_or(""));
    for (const std::string& note : notes_beside(job.summary, job.notes)) add("note", note);
    add("results", cut_to_width(printable(job.results.value_or(RawJson{""}).text), 300));
    if (!job.earlier_results.empty())
        add("note", "these results are from an earlier attempt: " +
                        cut_to_width(printable(join(job.earlier_results, ", ")), 300));
    add("name", job.name);
    add(job.shell ? "shell line" : "command", job.shell ? job.command.back() : join(words, " "));
    add("directory", job.cwd);
    add("image", job.image.value_or("") + (job.image_digest ? ", " + *job.image_digest : ""));
    for (const std::string& mount : job.mounts) add("mount", mount);
    add("setup", job.setup.value_or(""));
    add("prune", job.prune.value_or(""));
    add("resumed from", job.resumed_from ? fmt::format("job {}", *job.resumed_from) : "");
    add("snapshot", job.snapshot.value_or("").substr(0, 12));
    add("workspace", job.workspace.value_or(RawText{}).bytes);
    add("checkpoints", job.history.empty() ? "" : job.checkpoint_dir);
    for (const api::CopyView& copy : job.checkpoints) {
        if (copy.missed)
            add("missed", fmt::format("{} on {}, of attempt {}", copy.path.bytes, copy.worker.value_or("the server"),
                                      copy.attempt));
    }
    add("log", job.log_path.value_or(""));
    add("output", job.output.value_or(""));
    add("follows", job.parent ? fmt::format("job {}", *job.parent) : "");
    add("user", job.user + (job.via.empty() ? "" : ", via " + job.via));
    add("project", job.project);
    add("shared with", join(job.share, ", "));
    add("needs", job.needs);
    add("priority", job.priority == 0 && !job.preemptible
                        ? ""
                        : fmt::format("{}{}", job.priority, job.preemptible ? ", preemptible" : ""));
    add("time limit", job.time_limit ? format_duration(*job.time_limit) : "");
    add("slices", job.slices_left > 0 ? fmt::format("{} more at most", job.slices_left) : "");
    add("idle limit", job.idle_timeout ? format_duration(*job.idle_timeout) : "");
    add("max log", job.max_log_bytes ? format_size(*job.max_log_bytes) : "");
    add("retries", job.retries_left > 0 ? fmt::format("{} left", job.retries_left) : "");
    add("worker", job.worker.value_or("") + (job.pid ? fmt::format(", pid {}", *job.pid) : ""));
    add("node", job.slurm_job_id ? fmt::format("{}, in Slurm job {}", job.node.value_or("unknown"), *job.slurm_job_id)
                                 : job.node.value_or(""));
    add("port", job.port && job.state == JobState::running ? std::to_string(*job.port) : "");
    add("gpus", describe_gpus(job.gpus));
    for (size_t i = 0; i < job.nodes.size() && job.nodes.size() > 1; ++i)
        add(fmt::format("rank {}", i), describe_node(job.nodes[i]));
    add("peak vram", job.gpus.empty() ? "" : job.peak_vram_bytes ? format_size(*job.peak_vram_bytes) : "not measured");
    add("peak memory", job.usage.peak_mem_bytes ? format_size(*job.usage.peak_mem_bytes) : "");
    add(job.ended_at ? "mean use" : "use now", describe_use(job));
    add("next time", as_flags(job.suggested_request));
    add("commit", describe_commits(job));
    add("submitted", time(job.submitted_at));
    add("not before", time(job.begins_at));
    add("started", time(job.started_at));
    add("estimate", describe_estimate(job.estimated_start, job.estimated_end));
    add("ended",
        time(job.ended_at) +
            (job.ended_at && job.started_at ? ", after " + format_duration(*job.ended_at - *job.started_at) : ""));
    add("kept", job.kept ? "until `berth keep --off`" : "");
    for (size_t i = 0; i < job.history.size() && (job.history.size() > 1 || !job.worker); ++i) {
        const api::AttemptView& attempt = job.history[i];
        add(fmt::format("attempt {}", i + 1),
            fmt::format("{} on {}: {}", time(attempt.started_at),
                        where(attempt.worker, attempt.gpus) + others_among(attempt.workers.size()), attempt.outcome));
        for (const JobNote& note : i + 1 < job.history.size() ? attempt.notes : std::vector<JobNote>())
            add("", note.text);
    }
    return text;
}

Table queue_table(const std::vector<api::QueueRow>& rows, bool with_users) {
    Table table({{"ID"},
                 {"STATE", 12},
                 {"USER", 8},
                 {"GPUS", 6},
                 {"WAITED"},
                 {"RAN"},
                 {"ESTIMATE", 10},
                 {"JOB", 10},
                 {"NOTE", 20}});
    for (const api::QueueRow& row : rows) {
        const bool is_single = row.first_id == row.last_id;
        table.add({format_ids({{row.first_id, row.last_id}}), state_cell(row), with_users ? row.job.user : "",
                   row.groups.empty() ? brief_request(row.job) : "varies", is_single ? time_waited(row.job) : "",
                   is_single ? time_run(row.job) : "", brief_estimate(row), row.title, note_cell(row)});
    }
    return table;
}

}  // namespace berth::cli
