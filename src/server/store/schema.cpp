#include "server/store/schema.h"

#include <sqlite3.h>

#include <array>

#include "base/error.h"
#include "base/json_mapping.h"

namespace berth::store {
namespace {

constexpr int application_id = 0x42525448;  // "BRTH"

// A change to each JSON record of a table, for a member that is renamed, or that old records must not get the default
// of.
struct Rewrite {
    const char* table;
    const char* column;
    const char* rows;  // An SQL condition.
    void (*change)(boost::json::object& record);
};

struct Step {
    const char* sql;
    std::vector<Rewrite> rewrites;
};

// Up to format 2, an attempt was its own part of rank 0.
void list_parts_of_attempts(boost::json::object& job) {
    for (json::Value& attempt : job["attempts"].as_array()) {
        boost::json::object first = std::move(attempt.as_object());
        boost::json::object listed;
        if (first.contains("deciding_rank")) listed["deciding_rank"] = first["deciding_rank"];
        boost::json::array parts;
        if (first.contains("other_ranks")) parts = std::move(first["other_ranks"].as_array());
        for (const char* moved : {"deciding_rank", "other_ranks"}) first.erase(moved);
        parts.insert(parts.begin(), std::move(first));
        listed["parts"] = std::move(parts);
        attempt = std::move(listed);
    }
}

// A member whose new name is null is dropped. No key in these records is a user's text.
void rename_members(boost::json::object& record) {
    static const std::map<std::string_view, const char*> renamed{{"begins_at", "not_before"},
                                                                 {"shuns_until", "avoid_failed_worker_until"},
                                                                 {"is_kept", "exempt_from_retention"},
                                                                 {"outcome_ahead", "provisional_outcome"},
                                                                 {"bulk", "launch_bytes"},
                                                                 {"without_limits", nullptr},
                                                                 {"relays_terminal", nullptr},
                                                                 {"needs_snapshot", nullptr},
                                                                 {"needs_output", nullptr},
                                                                 {"needs_worker_env", nullptr},
                                                                 {"needs_parent_dir", nullptr}};
    for (const auto& [from, to] : renamed) {
        if (to != nullptr && record.contains(from)) record.emplace(to, json::Value(record[from]));
        record.erase(from);
    }
    for (auto& member : record) {
        if (auto* inner = member.value().if_object()) rename_members(*inner);
        for (size_t i = 0; member.value().is_array() && i < member.value().get_array().size(); ++i) {
            if (auto* inner = member.value().get_array()[i].if_object()) rename_members(*inner);
        }
    }
}

void move_spec_out_of_request(boost::json::object& batch) {
    const boost::json::object request = batch["request"].as_object();
    if (request.contains("needs_worker_env")) batch["worker_env"] = request.at("needs_worker_env");
    if (request.contains("needs_parent_dir")) batch["uses_parent_dir"] = request.at("needs_parent_dir");
    batch["has_old_shell_rules"] = true;
    rename_members(batch);
}

void drop_terminal_path(boost::json::object& context) {
    context["terminal"].as_object().erase("path");
}

// Step N makes format N from format N-1. A released step never changes: add another.
// Records are JSON, in which a new member with a default needs no step, but a changed name or default does.
// Times are Unix milliseconds.
std::vector<Step> all_steps() {
    return {
        {R"(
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
)"},
        {R"(
CREATE TABLE samples (job INTEGER, launch INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, launch));
)"},
        {R"(
CREATE TABLE removed_failures (
    last_id INTEGER PRIMARY KEY, first_id INTEGER NOT NULL, state TEXT NOT NULL, exit_status INTEGER NOT NULL);
CREATE TABLE sessions (
    user TEXT, session TEXT, first_id INTEGER NOT NULL, last_id INTEGER NOT NULL, at INTEGER NOT NULL,
    PRIMARY KEY (user, session)) WITHOUT ROWID;
-- These are all but the last attempt of a job that has many.
CREATE TABLE attempts (job INTEGER, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, number));
CREATE TABLE reports (
    job INTEGER, launch INTEGER, number INTEGER, json TEXT NOT NULL,
    PRIMARY KEY (job, launch, number)) WITHOUT ROWID;
-- The report in which a job had the least value of a key, and the one in which it had the greatest.
CREATE TABLE extremes (
    job INTEGER, is_greatest INTEGER, key TEXT, value REAL NOT NULL, launch INTEGER NOT NULL, number INTEGER NOT NULL,
    PRIMARY KEY (job, is_greatest, key)) WITHOUT ROWID;
-- What each job had at each step of --prune, where less is better. It stays for as long as the batch.
CREATE TABLE pruning_steps (
    batch INTEGER, edition INTEGER, step INTEGER, score REAL, job INTEGER,
    PRIMARY KEY (batch, edition, step, score, job)) WITHOUT ROWID;
-- A job that has left checkpoints, or a batch that has a workspace. `survey` is 'due', 'partial' or 'done'.
CREATE TABLE holdings (
    id INTEGER, is_workspace INTEGER, batch INTEGER NOT NULL, user TEXT NOT NULL, at INTEGER NOT NULL,
    bytes INTEGER NOT NULL, survey TEXT NOT NULL, is_expired INTEGER NOT NULL,
    PRIMARY KEY (id, is_workspace)) WITHOUT ROWID;
CREATE INDEX holdings_by_survey ON holdings (survey);
CREATE INDEX holdings_by_age ON holdings (at) WHERE NOT is_expired;
-- Failures of jobs no longer set a card aside.
DELETE FROM records WHERE kind = 'suspicion' AND json_extract(value, '$.cause') LIKE '% failed quickly on it,%';
UPDATE records SET value = json_remove(value, '$.user', '$.on_trial') WHERE kind = 'suspicion';
)",
         {{"batches", "record", "true", move_spec_out_of_request},
          {"batches", "record",
           R"(id IN (SELECT batch FROM jobs GROUP BY batch HAVING max(instr(record, '"request":')) AND batch < max(last_id)))",
           [](boost::json::object& batch) { batch["has_edited_jobs"] = true; }},
          {"contexts", "record", "json_extract(record, '$.terminal.path') IS NOT NULL", drop_terminal_path},
          {"jobs", "record", R"(instr(record, '"attempts":'))", list_parts_of_attempts},
          {"jobs", "record", "true", rename_members},
          {"records", "value", "kind = 'callback' AND json_extract(value, '$.context.terminal.path') IS NOT NULL",
           [](boost::json::object& callback) { drop_terminal_path(callback["context"].as_object()); }}}}};
}

void carry_out(SQLite::Database& database, const Rewrite& rewrite) {
    const auto call = [](sqlite3_context* context, int /*count*/, sqlite3_value** values) {
        try {
            json::Value record = json::parse(reinterpret_cast<const char*>(sqlite3_value_text(values[0])));
            static_cast<const Rewrite*>(sqlite3_user_data(context))->change(record.as_object());
            sqlite3_result_text(context, json::text_of(record).c_str(), -1, SQLITE_TRANSIENT);
        } catch (const std::exception& error) {
            sqlite3_result_error(context, error.what(), -1);
        }
    };
    database.createFunction("rewritten", 1, true, const_cast<Rewrite*>(&rewrite), call);
    database.exec(
        fmt::format("UPDATE {0} SET {1} = rewritten({1}) WHERE {2}", rewrite.table, rewrite.column, rewrite.rows));
}

int checked_format(SQLite::Database& database, const std::vector<Step>& steps) {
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
    const std::vector<Step> steps = all_steps();
    const int format = checked_format(database, steps);
    // A commit writes a page of each table that it touches, and the rows are small.
    if (format == 0) database.exec("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL");
    database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608");
    // A sync costs twice as much while the log grows as once it is being overwritten.
    database.exec("PRAGMA wal_autocheckpoint = 500");
    for (auto step = static_cast<size_t>(format); step < steps.size(); ++step) {
        SQLite::Transaction transaction(database);
        database.exec(steps[step].sql);
        for (const Rewrite& rewrite : steps[step].rewrites) carry_out(database, rewrite);
        database.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, step + 1));
        transaction.commit();
    }
}

}  // namespace berth::store
