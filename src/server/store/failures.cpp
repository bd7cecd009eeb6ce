// The part of the store that knows which jobs did not succeed, also once they have been removed.
#include "server/store/database.h"
#include "server/store/store.h"

namespace berth::store {

// A sweep that has failed all alike leaves one row.
void Store::add_removed_failure(const Failure& failure) {
    const std::string state = code_of(failure.state);
    const auto first =
        db_->integer("SELECT first_id FROM removed_failures WHERE last_id = ? AND state = ? AND exit_status = ?",
                     failure.ids.first - 1, state, failure.exit_status);
    if (first) db_->change("DELETE FROM removed_failures WHERE last_id = ?", failure.ids.first - 1);
    db_->change("REPLACE INTO removed_failures VALUES (?, ?, ?, ?)", failure.ids.last,
                first.value_or(failure.ids.first), state, failure.exit_status);
}

std::vector<Failure> Store::removed_failures(IdRange ids) const {
    std::vector<Failure> failures;
    const auto read = [&](Row& row) {
        failures.push_back({ids.within({row.getColumn(1).getInt64(), row.getColumn(0).getInt64()}),
                            parse_code<JobState>(row.getColumn(2).getText()), row.getColumn(3).getInt(),
                            "it has been removed since"});
    };
    db_->query(
        "SELECT * FROM removed_failures WHERE last_id BETWEEN ?1 AND "
        "coalesce((SELECT last_id FROM removed_failures WHERE last_id >= ?2 LIMIT 1), ?2) AND first_id <= ?2",
        read, ids.first, ids.last);
    return failures;
}

IdRanges Store::failed_rows(IdRange ids, int64_t limit) const {
    IdRanges rows;
    db_->query(
        "SELECT first_id, last_id FROM jobs WHERE last_id BETWEEN ?1 AND "
        "coalesce((SELECT last_id FROM jobs WHERE last_id >= ?2 LIMIT 1), ?2) AND first_id <= ?2 "
        R"(AND state IN ('failed', 'cancelled') AND NOT instr(record, '"is_no_failure":true') LIMIT ?3)",
        [&](Row& row) { rows.push_back(ids.within({row.getColumn(0).getInt64(), row.getColumn(1).getInt64()})); },
        ids.first, ids.last, limit);
    return rows;
}

std::optional<Failure> Store::first_failure(IdRange ids) const {
    std::vector<Failure> removed = removed_failures(ids);
    std::erase_if(removed, [](const Failure& failure) { return failure.exit_status == 0; });
    if (!removed.empty()) ids.last = removed.front().ids.first;
    if (const IdRanges rows = failed_rows(ids, 1); !rows.empty()) return failure_of(jobs(rows.front(), 1).at(0));
    return removed.empty() ? std::nullopt : std::optional(std::move(removed.front()));
}

int64_t Store::count_failures(IdRange ids) const {
    int64_t count = count_ids(failed_rows(ids, INT64_MAX));
    for (const Failure& removed : removed_failures(ids)) count += removed.exit_status == 0 ? 0 : removed.ids.size();
    return count;
}

}  // namespace berth::store
