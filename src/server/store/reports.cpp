// The part of the store that knows what jobs have reported.
#include "server/store/database.h"
#include "server/store/store.h"

namespace berth::store {
namespace {

// A program may write an epoch's figures as several objects.
constexpr int most_reports_in_a_row = 8;

std::string as_json_list(const std::vector<int64_t>& numbers) {
    Strings texts;
    for (const int64_t number : numbers) texts.push_back(std::to_string(number));
    return '[' + join(texts, ",") + ']';
}

}  // namespace

void Store::add_reports(LaunchId launch, const Reports& history) {
    if (history.stride > 1)
        db_->change(
            "DELETE FROM reports WHERE job = ? AND launch = ? AND (number - 1) % ? != 0 AND number < ? "
            "AND number NOT IN (SELECT value FROM json_each(?))",
            launch.job, launch.number, history.stride, history.latest(), as_json_list(history.spared));
    // A worker thins its reports itself, so this bound only stops one that is faulty. It may send them all again.
    Bytes room =
        6 * largest_history - db_->integer("SELECT total(length(json) + 16) FROM reports WHERE job = ? AND launch = ?",
                                           launch.job, launch.number)
                                  .value_or(0);
    Landmarks landmarks;
    for (const Report& report : history.reports) {
        room -= std::ssize(report.json);
        if (room < 0) break;
        db_->change("INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?)", launch.job, launch.number, report.number,
                    report.json);
        landmarks.take(report.number, values_of_results(report.json));
    }
    for (const Landmarks::OfKey& marks : landmarks.by_key()) {
        for (const bool is_greatest : {false, true}) {
            const auto [value, number] = is_greatest ? marks.greatest : marks.least;
            if (number == 0) continue;
            db_->change(
                "INSERT INTO extremes VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE "
                "SET value = ?4, launch = ?5, number = ?6 WHERE iif(?2, ?4 > value, ?4 < value)",
                launch.job, int{is_greatest}, marks.key, value, launch.number, number);
        }
    }
}

std::vector<Report> Store::reports(LaunchId launch) const {
    std::vector<Report> found;
    db_->query(
        "SELECT number, json FROM reports WHERE job = ? AND launch = ?",
        [&](Row& row) { found.push_back({row.getColumn(0).getInt64(), row.getColumn(1).getString()}); }, launch.job,
        launch.number);
    return found;
}

std::optional<BestResults> Store::best_results(JobId job, const std::string& key, bool is_greatest) const {
    std::optional<BestResults> best;
    int64_t number = 0;
    db_->query(
        "SELECT launch, number, json_object(key, value) FROM extremes WHERE job = ?1 AND is_greatest = ?2 AND "
        "(key = ?3 COLLATE NOCASE OR 'results.' || key = ?3 COLLATE NOCASE) ORDER BY key = ?3 DESC LIMIT 1",
        [&](Row& row) {
            best = {row.getColumn(0).getInt(), row.getColumn(2).getString()};
            number = row.getColumn(1).getInt64();
        },
        job, int{is_greatest}, key);
    if (!best) return best;
    std::string objects;
    int64_t wanted = number;
    const auto read = [&](Row& row) {
        // What lies beyond a gap in a thinned history is from another time.
        if (row.getColumn(0).getInt64() != wanted) return;
        objects.insert(0, row.getColumn(1).getString() + '\n');
        --wanted;
    };
    db_->query(
        "SELECT number, json FROM reports WHERE job = ? AND launch = ? AND number BETWEEN ? AND ? ORDER BY 1 DESC",
        read, job, best->launch, number - most_reports_in_a_row + 1, number);
    if (!objects.empty()) best->json = parse_results(objects).json;
    return best;
}

void Store::forget_extremes(IdRange ids) {
    db_->change("DELETE FROM extremes WHERE job BETWEEN ? AND ?", ids.first, ids.last);
}

Competition Store::compete(const Job& job, size_t step, double score) {
    db_->change("REPLACE INTO pruning_steps VALUES (?, ?, ?, ?, ?)", job.batch, job.edition, static_cast<int>(step),
                score, job.id());
    Competition competition;
    db_->query(
        "SELECT count(*), sum(score < ?) FROM pruning_steps WHERE batch = ? AND edition = ? AND step = ?",
        [&](Row& row) { competition = {row.getColumn(0).getInt64(), row.getColumn(1).getInt64()}; }, score, job.batch,
        job.edition, static_cast<int>(step));
    return competition;
}

}  // namespace berth::store
