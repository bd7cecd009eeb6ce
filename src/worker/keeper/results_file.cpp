#include "worker/keeper/results_file.h"

#include <unistd.h>

#include "os/files.h"

namespace berth::keeper {

namespace {

// Each report costs the server a write, so a job that has run for long is heard from less often.
constexpr Duration shortest_pause_between_reports = 1s;
constexpr Duration longest_pause_between_reports = 15s;

// A job that is to be pruned should not get much further meanwhile.
constexpr Duration shortest_pause_between_looks = 20ms;
constexpr Duration longest_pause_between_looks = 1s;

}  // namespace

void ResultsFile::take(Results piece) {
    if (!piece.json.empty()) {
        std::string merged = merged_.empty() ? "" : parse_results(merged_ + '\n' + piece.json).json;
        merged_ = merged.empty() || std::ssize(merged) > largest_results ? std::move(piece.json) : std::move(merged);
    }
    Reports added;
    for (std::string& object : piece.objects) {
        if (objects_read_++ == 0 && object != first_object_) {
            was_replaced_ = was_replaced_ || objects_known_ > 0;
            objects_known_ = 0;
            first_object_ = object;
        }
        if (objects_read_ <= objects_known_) continue;
        ++objects_known_;
        const int64_t number = history_.latest() + std::ssize(added.reports) + 1;
        const std::vector<ResultValue> values = values_of_results(object);
        landmarks_.take(number, values);
        if (prune_ && !was_replaced_) standing_.take(*prune_, values);
        added.reports.push_back({number, std::move(object)});
    }
    added.spared = landmarks_.reports();
    history_.add(added);
}

void ResultsFile::read_new_reports() {
    constexpr size_t bytes_compared = 4096;
    if (os::read_part(path_, read_to_ - std::ssize(last_read_), std::ssize(last_read_)) != last_read_) {
        read_to_ = objects_read_ = 0;
        merged_.clear();
    }
    for (std::string text; !(text = os::read_part(path_, read_to_, largest_results)).empty();) {
        Results piece = parse_results(text, is_within_an_object_);
        is_within_an_object_ = piece.length_read == 0 && std::ssize(text) == largest_results;
        has_passed_some_over_ = has_passed_some_over_ || is_within_an_object_ || piece.trouble_at < piece.length_read;
        // The rest may be an object that is still being written.
        if (piece.length_read == 0 && !is_within_an_object_) break;
        read_to_ += is_within_an_object_ ? largest_results : static_cast<Bytes>(piece.length_read);
        take(std::move(piece));
    }
    const Bytes compared = std::min<Bytes>(read_to_, bytes_compared);
    last_read_ = os::read_part(path_, read_to_ - compared, compared);
}

// A small file is read whole, since it may have been changed anywhere.
Results ResultsFile::read_latest_values() const {
    Results results{.json = merged_};
    if (os::file_size(path_) <= largest_results) {
        results = parse_results(os::read_part(path_, 0, largest_results));
    } else if (has_passed_some_over_ || !trim(os::read_part(path_, read_to_, largest_results)).empty()) {
        results.trouble = fmt::format("a part is not JSON, or is over {}", format_size(largest_results));
    }
    if (std::ssize(results.json) > largest_results) results.json.clear();
    return results;
}

std::optional<api::NewResults> ResultsFile::poll(bool can_report) try {
    const auto now = Clock::now();
    if (now < next_poll_) return std::nullopt;
    const bool is_due = now >= next_report_;
    if (is_due)
        next_report_ = now + std::clamp<Clock::duration>((now - started_at_) / 20, shortest_pause_between_reports,
                                                         longest_pause_between_reports);
    next_poll_ = !prune_ ? next_report_
                         : now + std::clamp<Clock::duration>((now - started_at_) / 200, shortest_pause_between_looks,
                                                             longest_pause_between_looks);
    if (!can_report) return std::nullopt;
    const os::BorrowedRights rights(account_);
    const std::pair version(os::file_size(path_), os::last_written(path_));
    if (std::exchange(version_, version) != version) {
        read_new_reports();
        has_news_ = true;
    }
    const bool has_reached_a_step = std::exchange(reported_steps_, standing_.values.size()) < standing_.values.size();
    if ((!is_due && !has_reached_a_step) || !std::exchange(has_news_, false)) return std::nullopt;
    std::string latest = read_latest_values().json;
    if (latest.empty()) return std::nullopt;
    return api::NewResults{.json = std::move(latest),
                           .history = history_.after(std::exchange(reported_, history_.latest())),
                           .standing = standing()};
} catch (const Error&) {
    return std::nullopt;  // finish() says so, if it lasts
}

std::string ResultsFile::trouble_with_pruning() const {
    if (was_replaced_) return "--prune cannot count reports that are overwritten; append them";
    return standing_.reports > 0 ? "" : fmt::format("--prune found no number under '{}'", prune_.value().key);
}

void ResultsFile::finish(api::Ended& ended) {
    Results results;
    try {
        const os::BorrowedRights rights(account_);
        if (os::last_written(path_)) {
            read_new_reports();
            results = read_latest_values();
            if (results.trouble.empty()) unlink(path_.c_str());
        }
    } catch (const Error& error) {
        results.trouble = error.what();
    }
    if (prune_ && results.trouble.empty() && has_succeeded(ended.outcome)) results.trouble = trouble_with_pruning();
    if (!results.trouble.empty())
        ended.outcome.notes.emplace_back(NoteCode::bad_results, "in $BERTH_RESULTS, " + results.trouble);
    ended.results = std::move(results.json);
    ended.history = std::move(history_);
    ended.standing = standing();
}

void ResultsFile::remove() const {
    const os::BorrowedRights rights(account_);
    unlink(path_.c_str());
}

}  // namespace berth::keeper
