#include "store/schema.h"

#include <sqlite3.h>

#include <array>

#include "base/error.h"

namespace berth::store {
namespace {

constexpr int application_id = 0x42525448;  // "BRTH"

// Step N makes format N from format N-1. A released step never changes: add another.
// Records are JSON, in which a new member with a default needs no step, but a changed default does.
// Times are Unix milliseconds.
constexpr std::array steps{R"(
CREATE TABLE batches (id INTEGER PRIMARY KEY, key TEXT, ended_at INTEGER, record TEXT NOT NULL);
CREATE UNIQUE INDEX batches_by_key ON batches (key) WHERE key IS NOT NULL;
CREATE INDEX batches_by_end ON batches (ended_at);

-- A batch with no row here has the context of the nearest batch before it that has one.
CREATE TABLE contexts (batch INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE lines (job INTEGER PRIMARY KEY, line BLOB NOT NULL);

-- A row is a run of consecutive jobs that are alike. Jobs leave a run at its front, so its last id is the key.
CREATE TABLE jobs (
    last_id INTEGER PRIMARY KEY, first_id INTEGER NOT NULL, batch INTEGER NOT NULL, state TEXT NOT NULL,
    record TEXT NOT NULL);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, actor TEXT NOT NULL, kind TEXT NOT NULL,
    first_id INTEGER NOT NULL, last_id INTEGER NOT NULL, detail TEXT NOT NULL);

CREATE TABLE records (kind TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;
)",
                           R"(
CREATE TABLE samples (job INTEGER, launch INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, launch));
)"};

int checked_format(SQLite::Database& database) {
    const int format = database.execAndGet("PRAGMA user_version").getInt();
    const bool is_empty = database.execAndGet("SELECT count(*) FROM sqlite_schema").getInt() == 0;
    if (!is_empty && database.execAndGet("PRAGMA application_id").getInt() != application_id) {
        fail(Fault::refused, "it is not berth's");
    }
    if (format > std::ssize(steps)) {
        fail(Fault::refused, "it has format {}, from a newer berth than this one ({}, format {}); upgrade berth",
             format, BERTH_VERSION, steps.size());
    }
    if (const std::string verdict = database.execAndGet("PRAGMA quick_check(1)").getString(); verdict != "ok") {
        throw SQLite::Exception(verdict, SQLITE_CORRUPT);
    }
    return format;
}

}  // namespace

void open_schema(SQLite::Database& database) {
    const int format = checked_format(database);
    // A commit writes a page of each table that it touches, and the rows are small.
    if (format == 0) database.exec("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL");
    database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608");
    // A sync costs twice as much while the log grows as once it is being overwritten.
    database.exec("PRAGMA wal_autocheckpoint = 500");
    for (auto step = static_cast<size_t>(format); step < steps.size(); ++step) {
        database.exec(fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", steps[step],
                                  application_id, step + 1));
    }
}

}  // namespace berth::store
