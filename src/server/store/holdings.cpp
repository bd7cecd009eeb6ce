// The part of the store that knows which jobs have left files.
#include "server/store/database.h"
#include "server/store/store.h"

namespace berth::store {
namespace {

int64_t milliseconds_of(Time time) {
    return time.time_since_epoch().count();
}

}  // namespace

void Store::put_holding(Holding::Key key, JobId batch, const std::string& user, Time time) {
    db_->change(
        "INSERT INTO holdings VALUES (?1, ?2, ?3, ?4, ?5, 0, 'due', false) "
        "ON CONFLICT DO UPDATE SET at = ?5, survey = 'due', is_expired = false",
        key.id, int{key.is_workspace}, batch, user, milliseconds_of(time));
}

void Store::remove_holding(Holding::Key key) {
    db_->change("DELETE FROM holdings WHERE id = ? AND is_workspace = ?", key.id, int{key.is_workspace});
}

bool Store::has_holding(Holding::Key key) const {
    return db_->integer("SELECT 1 FROM holdings WHERE id = ? AND is_workspace = ?", key.id, int{key.is_workspace})
        .has_value();
}

bool Store::has_unexpired_holdings(IdRange ids, bool of_workspaces) const {
    return db_
        ->integer("SELECT 1 FROM holdings WHERE id BETWEEN ? AND ? AND is_workspace = ? AND NOT is_expired LIMIT 1",
                  ids.first, ids.last, int{of_workspaces})
        .has_value();
}

std::optional<Holding> Store::holding_to_measure() const {
    std::optional<Holding> found;
    db_->query("SELECT id, is_workspace, at FROM holdings WHERE survey = 'due' LIMIT 1", [&](Row& row) {
        found = {{row.getColumn(0).getInt64(), row.getColumn(1).getInt() != 0},
                 Time(Duration(row.getColumn(2).getInt64()))};
    });
    return found;
}

// keep_for has passed over the batch for the sake of these files, and has to look at it again.
void Store::reconsider_batch_of(Holding::Key key) {
    db_->change(
        "UPDATE batches SET ended_at = holdings.at FROM holdings "
        "WHERE holdings.id = ? AND is_workspace = ? AND batches.id = holdings.batch AND ended_at < 0",
        key.id, int{key.is_workspace});
}

void Store::put_measurement(const Holding& holding) {
    const auto [id, is_workspace] = holding.key;
    // The job may have run again meanwhile.
    if (db_->integer("SELECT at FROM holdings WHERE id = ? AND is_workspace = ?", id, int{is_workspace}) !=
        milliseconds_of(holding.at))
        return;
    if (holding.bytes == 0 && !holding.is_partly_out_of_reach) {
        reconsider_batch_of(holding.key);
        return remove_holding(holding.key);
    }
    db_->change("UPDATE holdings SET bytes = ?, survey = ? WHERE id = ? AND is_workspace = ?", holding.bytes,
                std::string(holding.is_partly_out_of_reach ? "partial" : "done"), id, int{is_workspace});
}

bool Store::measure_partial_holdings_again() {
    if (!db_->integer("SELECT 1 FROM holdings WHERE survey = 'partial' LIMIT 1")) return false;
    db_->change("UPDATE holdings SET survey = 'due' WHERE survey = 'partial'");
    return true;
}

int64_t Store::expire_holdings_before(Time time, int64_t limit) {
    std::vector<Holding::Key> keys;
    db_->query(
        "SELECT id, is_workspace FROM holdings WHERE NOT is_expired AND at <= ? LIMIT ?",
        [&](Row& row) { keys.push_back({row.getColumn(0).getInt64(), row.getColumn(1).getInt() != 0}); },
        milliseconds_of(time), limit);
    for (const Holding::Key key : keys) {
        db_->change("UPDATE holdings SET is_expired = true WHERE id = ? AND is_workspace = ?", key.id,
                    int{key.is_workspace});
        reconsider_batch_of(key);
    }
    return std::ssize(keys);
}

std::vector<RoomTaken> Store::room_taken() const {
    std::vector<RoomTaken> users;
    db_->query(
        "SELECT user, total(bytes), sum(survey != 'done'), id, max(bytes) FROM holdings GROUP BY user ORDER BY 2 DESC",
        [&](Row& row) {
            users.push_back({row.getColumn(0).getString(),
                             static_cast<Bytes>(std::min(row.getColumn(1).getDouble(), 1e18)),
                             row.getColumn(2).getInt64(), row.getColumn(3).getInt64(), row.getColumn(4).getInt64()});
        });
    return users;
}

}  // namespace berth::store
