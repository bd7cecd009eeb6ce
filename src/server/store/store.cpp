#include "server/store/store.h"

#include "base/json.h"
#include "server/store/database.h"

namespace berth::store {
namespace {

constexpr size_t most_known_runs = 8;
constexpr const char* context_of_batch = "SELECT record FROM contexts WHERE batch <= ? ORDER BY batch DESC LIMIT 1";

int64_t millis(Time time) {
    return time.time_since_epoch().count();
}
std::string sortable(JobId job) {
    return fmt::format("{:016}", job);
}

// For instr().
std::string listed(const std::vector<JobState>& states) {
    std::string text;
    for (const JobState state : states) text += code_of(state) + " ";
    return text;
}

Time time_at(int64_t millis) {
    return Time(Duration(millis));
}

}  // namespace

Store::Store(const os::Path& file) : db_(std::make_unique<Database>(file)) {}
Store::~Store() = default;

void Store::commit() {
    db_->commit();
}

void Store::roll_back() {
    known_runs_.clear();
    last_context_.reset();
    db_->roll_back();
}

std::optional<std::string> Store::lack_of_room() {
    return db_->lack_of_room();
}

bool Store::has_changes() const {
    return db_->in_transaction();
}

int64_t Store::count_of_changes() const {
    return db_->changes();
}

void Store::add_batch(const Batch& batch, const Context& context, const std::string& key) {
    db_->change("INSERT INTO batches VALUES (?, nullif(?, ''), NULL, ?)", batch.id(), key, to_compact_json(batch));
    if (last_context_ == context) return;
    last_context_ = context;
    const std::string text = to_compact_json(context);
    if (db_->text(context_of_batch, batch.id()) != text)
        db_->change("INSERT INTO contexts VALUES (?, ?)", batch.id(), text);
}

// A row has the lines of its job and of the next ones, with a NUL between them.
void Store::add_lines(JobId first, const std::vector<std::string_view>& lines) {
    constexpr size_t bytes_in_a_row = 1800;
    for (size_t next = 0; next < lines.size();) {
        const JobId job = first + static_cast<JobId>(next);
        std::string row(lines[next++]);
        while (next < lines.size() && row.size() + lines[next].size() < bytes_in_a_row)
            row.append(1, '\0').append(lines[next++]);
        db_->change("INSERT INTO lines VALUES (?, CAST(? AS BLOB))", job, row);
    }
}

void Store::update_batch(const Batch& batch, std::optional<Time> ended_at) {
    db_->change("UPDATE batches SET record = ?, ended_at = nullif(?, 0) WHERE id = ?", to_compact_json(batch),
                millis(ended_at.value_or(Time())), batch.id());
}

void Store::amend_batch(const Batch& batch) {
    db_->change("UPDATE batches SET record = ? WHERE id = ?", to_compact_json(batch), batch.id());
}

std::optional<JobId> Store::last_batch_of(const std::string& user) const {
    return db_->integer(
        "SELECT id FROM batches WHERE json_extract(record, '$.request.user') = ? ORDER BY id DESC LIMIT 1", user);
}

bool Store::has_ended_batches_beyond(Time since, int64_t count) const {
    return db_->integer("SELECT 1 FROM batches WHERE ended_at < ? LIMIT 1", millis(since)) ||
           (count < INT64_MAX &&
            db_->integer("SELECT 1 FROM batches WHERE ended_at >= ? LIMIT 1 OFFSET ?", millis(since), count));
}

std::optional<Batch> Store::batch(JobId id) const {
    std::optional<Batch> batch;
    db_->query(
        "SELECT record FROM batches WHERE id = ?",
        [&](Row& row) { batch = from_json<Batch>(row.getColumn(0).getText()); }, id);
    return batch;
}

std::optional<JobId> Store::batch_with_key(const std::string& key) const {
    return db_->integer("SELECT id FROM batches WHERE key = ?", key);
}

Context Store::context(JobId batch) const {
    Context context;
    db_->query(context_of_batch, [&](Row& row) { context = from_json<Context>(row.getColumn(0).getText()); }, batch);
    return context;
}

std::string Store::line(JobId job) const {
    std::string text;
    append_lines(IdRange::only(job), text);
    return text.substr(0, text.find('\0'));
}

void Store::append_lines(IdRange ids, std::string& text) const {
    const auto read = [&](Row& row) {
        const std::string lines = row.getColumn(1).getString() + '\0';
        size_t at = 0;
        for (JobId job = row.getColumn(0).getInt64(); job <= ids.last && at < lines.size(); ++job) {
            const size_t start = std::exchange(at, lines.find('\0', at) + 1);
            if (job >= ids.first) text.append(lines, start, at - start);
        }
    };
    db_->query("SELECT * FROM lines WHERE job BETWEEN (SELECT max(job) FROM lines WHERE job <= ?) AND ?", read,
               ids.first, ids.last);
}

std::vector<JobId> Store::unfinished_batches() const {
    return db_->integers("SELECT id FROM batches WHERE ended_at IS NULL ORDER BY id");
}

std::vector<JobId> Store::batches_with_dependencies(JobId from) const {
    return db_->integers(
        R"(SELECT id FROM batches WHERE id >= ? AND (instr(record, '"after') OR instr(record, '"first_parent":') )"
        R"(OR instr(record, '"needs":')))",
        from);
}

std::vector<JobId> Store::latest_ended_batches(Time since, int64_t limit) const {
    return db_->integers("SELECT id FROM batches WHERE ended_at >= ? ORDER BY ended_at DESC, id DESC LIMIT ?",
                         millis(since), limit);
}

std::vector<JobId> Store::batches_from(JobId from, std::optional<Time> ended_since, int64_t limit) const {
    const JobId first =
        db_->integer("SELECT batch FROM jobs WHERE last_id >= ? LIMIT 1", from).value_or(last_possible_id);
    if (!ended_since) return db_->integers("SELECT id FROM batches WHERE id >= ? ORDER BY id LIMIT ?", first, limit);
    return db_->integers(
        "SELECT id FROM batches INDEXED BY batches_by_end WHERE ended_at IS NULL AND id >= ?1 UNION ALL "
        "SELECT id FROM batches INDEXED BY batches_by_end WHERE ended_at >= ?2 AND id >= ?1 ORDER BY id LIMIT ?3",
        first, millis(*ended_since), limit);
}

std::vector<JobId> Store::batches_back_from(JobId from, std::optional<Time> ended_since,
                                            const std::vector<JobState>& states, int64_t limit) const {
    const int64_t since = millis(ended_since.value_or(Time()));
    if (states.empty())
        return db_->integers(
            "SELECT id FROM batches WHERE id <= ? AND (?2 = 0 OR coalesce(ended_at, ?2) >= ?2) ORDER BY id DESC LIMIT "
            "?",
            from, since, limit);
    // The batch that holds `from` may have such jobs only behind it, so the rows are read from that batch's end.
    const JobId next_batch =
        db_->integer("SELECT id FROM batches WHERE id > ? LIMIT 1", from).value_or(last_possible_id);
    return db_->integers(
        "SELECT DISTINCT batch FROM jobs WHERE last_id < ?1 AND instr(?2, state) AND "
        "(?3 = 0 OR (SELECT coalesce(ended_at, ?3) FROM batches WHERE id = batch) >= ?3) ORDER BY last_id DESC LIMIT "
        "?4",
        next_batch, listed(states), since, limit);
}

const Job* Store::known_run(IdRange ids) const {
    const auto run = std::ranges::find(known_runs_, ids, &Job::ids);
    return run == known_runs_.end() ? nullptr : &*run;
}

void Store::remember(const Job& run) const {
    std::erase_if(known_runs_, [&](const Job& known) { return known.ids.overlaps(run.ids); });
    if (known_runs_.size() == most_known_runs) known_runs_.pop_front();
    known_runs_.push_back(run);
}

// A job with a thousand attempts must not write them all again with each change.
void Store::put_attempts_apart(const Job& job, const Job* known) {
    const size_t stored = known != nullptr && known->has_attempts_apart ? known->attempts.size() - 1 : 0;
    for (size_t i = 0; i + 1 < job.attempts.size(); ++i) {
        if (i >= stored || &known->attempts[i] != &job.attempts[i])
            db_->change("REPLACE INTO attempts VALUES (?, ?, ?)", job.id(), static_cast<int64_t>(i),
                        to_compact_json(job.attempts[i]));
    }
    db_->change("DELETE FROM attempts WHERE job = ? AND number >= ?", job.id(), std::ssize(job.attempts) - 1);
}

void Store::read_attempts_apart(Job& job) const {
    Attempts all;
    const auto read = [&](Row& row) { all.emplace_back() = from_json<Attempt>(row.getColumn(0).getText()); };
    db_->query("SELECT record FROM attempts WHERE job = ? ORDER BY number", read, job.id());
    all.emplace_back() = std::move(job.attempts.back());
    job.attempts = std::move(all);
    remember(job);
}

void Store::put_job(const Job& job) {
    IdRange run = job.ids;
    const auto read = [&](Row& row) { run = {row.getColumn(0).getInt64(), row.getColumn(1).getInt64()}; };
    if (known_run(job.ids) == nullptr) {
        db_->query("SELECT first_id, last_id FROM jobs WHERE last_id >= ? LIMIT 1", read, job.ids.last);
    }
    constexpr size_t most_attempts_in_a_row = 8;
    Job stored = job;
    stored.has_attempts_apart = job.attempts.size() > most_attempts_in_a_row;
    if (stored.has_attempts_apart) put_attempts_apart(job, known_run(job.ids));
    remember(stored);
    if (stored.has_attempts_apart) (stored.attempts = Attempts()).emplace_back() = job.attempts.back();
    if (run.first < job.ids.first) {
        db_->change("INSERT INTO jobs SELECT ?, first_id, batch, state, record FROM jobs WHERE last_id = ?",
                    job.ids.first - 1, run.last);
    }
    if (run.last > job.ids.last && run.overlaps(job.ids)) {
        db_->change("UPDATE jobs SET first_id = ? WHERE last_id = ?", job.ids.last + 1, run.last);
    }
    db_->change("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)", job.ids.last, job.ids.first, job.batch, code_of(job.state),
                to_compact_json(stored));
}

std::vector<Job> Store::jobs(IdRange ids, int64_t limit, const std::vector<JobState>& states) const {
    if (const Job* run = known_run(ids); run != nullptr && states.empty() && limit > 0) return {*run};
    std::vector<Job> runs;
    const auto read = [&](Row& row) {
        Job& job = runs.emplace_back(from_json<Job>(row.getColumn(4).getText()));
        job.ids = ids.within({row.getColumn(1).getInt64(), row.getColumn(0).getInt64()});
        job.batch = row.getColumn(2).getInt64();
        job.state = parse_code<JobState>(row.getColumn(3).getText());
        if (job.has_attempts_apart) read_attempts_apart(job);
    };
    db_->query(
        "SELECT * FROM jobs WHERE last_id BETWEEN ?1 AND "
        "coalesce((SELECT last_id FROM jobs WHERE last_id >= ?2 LIMIT 1), ?2) "
        "AND first_id <= ?2 AND (?3 = '' OR instr(?3, state)) LIMIT ?4",
        read, ids.first, ids.last, listed(states), limit);
    return runs;
}

JobId Store::last_id_of_rows(JobId from, int64_t rows) const {
    return db_->integer("SELECT last_id FROM jobs WHERE last_id >= ? LIMIT 1 OFFSET ?", from, rows - 1)
        .value_or(last_possible_id);
}

std::vector<Job> Store::unkept_jobs(IdRange batch, int64_t limit) const {
    IdRanges rows;
    db_->query(
        "SELECT first_id, last_id FROM jobs WHERE last_id BETWEEN ? AND ? AND json_extract(record, "
        "'$.exempt_from_retention') IS "
        "NULL AND NOT EXISTS (SELECT 1 FROM holdings WHERE id = last_id AND NOT is_workspace AND NOT is_expired) LIMIT "
        "?",
        [&](Row& row) { rows.push_back({row.getColumn(0).getInt64(), row.getColumn(1).getInt64()}); }, batch.first,
        batch.last, limit);
    std::vector<Job> runs;
    for (const IdRange ids : rows) runs.push_back(jobs(ids, 1).at(0));
    return runs;
}

std::map<std::string, int64_t> Store::tally(IdRange ids) const {
    std::map<std::string, int64_t> counts;
    db_->query(
        "SELECT state, min(last_id, ?2) - max(first_id, ?1) + 1 FROM jobs WHERE last_id BETWEEN ?1 AND "
        "coalesce((SELECT last_id FROM jobs WHERE last_id >= ?2 LIMIT 1), ?2) AND first_id <= ?2",
        [&](Row& row) { counts[row.getColumn(0).getText()] += row.getColumn(1).getInt64(); }, ids.first, ids.last);
    return counts;
}

// A job that has run is a row of its own, and a record leaves out an empty list.
bool Store::has_held_cards(JobId job) const {
    return db_->integer(R"(SELECT 1 FROM jobs WHERE last_id = ? AND instr(record, '"cards":'))", job).has_value();
}

JobId Store::last_id() const {
    return std::max(db_->integer("SELECT max(last_id) FROM jobs").value_or(0),
                    to_integer(record("server", "last_id").value_or("")).value_or(0));
}

void Store::skip_ids_up_to(JobId id) {
    put_record("server", "last_id", std::to_string(id));
}

void Store::put_last_of_session(const std::string& user, const std::string& session, IdRange ids, Time now) {
    db_->change("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)", user, session, ids.first, ids.last, millis(now));
}

std::optional<IdRange> Store::last_of_session(const std::string& user, const std::string& session) const {
    std::optional<IdRange> ids;
    db_->query(
        "SELECT first_id, last_id FROM sessions WHERE user = ? AND session = ?",
        [&](Row& row) { ids = {row.getColumn(0).getInt64(), row.getColumn(1).getInt64()}; }, user, session);
    return ids;
}

// A session whose latest jobs are still there keeps them as its `last`, however long they run.
void Store::forget_sessions_before(Time time) {
    const auto stale = db_->integers(
        "SELECT first_id FROM sessions WHERE at <= ? AND first_id NOT IN (SELECT id FROM batches) LIMIT 1",
        millis(time));
    if (stale.empty()) return;
    db_->change("DELETE FROM sessions WHERE at <= ? AND first_id NOT IN (SELECT id FROM batches)", millis(time));
}

void Store::put_results(JobId job, const std::string& json) {
    put_record("results", sortable(job), json);
}

std::string Store::results(JobId job) const {
    return record("results", sortable(job)).value_or("");
}

void Store::put_samples(LaunchId launch, const UseHistory& history) {
    db_->change("REPLACE INTO samples VALUES (?, ?, ?)", launch.job, launch.number, to_compact_json(rounded(history)));
}

std::optional<UseHistory> Store::samples(LaunchId launch) const {
    std::optional<UseHistory> history;
    db_->query(
        "SELECT record FROM samples WHERE job = ? AND launch = ?",
        [&](Row& row) { history = from_json<UseHistory>(row.getColumn(0).getText()); }, launch.job, launch.number);
    return history;
}

void Store::add_event(const Event& event) {
    db_->change("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", millis(event.at), event.actor, event.kind,
                event.first_id.value_or(0), event.last_id.value_or(0), event.detail);
}

std::vector<Event> Store::events_after(int64_t seq, int64_t window, std::optional<IdRange> jobs, int64_t most) const {
    std::vector<Event> events;
    const auto read = [&](Row& row) {
        const auto id = [&](int column) {
            const JobId value = row.getColumn(column).getInt64();
            return value == 0 ? std::nullopt : std::optional(value);
        };
        events.push_back({row.getColumn(0).getInt64(), time_at(row.getColumn(1).getInt64()),
                          row.getColumn(2).getString(), row.getColumn(3).getString(), id(4), id(5),
                          row.getColumn(6).getString()});
    };
    db_->query("SELECT * FROM events WHERE seq > ?1 AND seq <= ?1 + ?2 AND last_id >= ?3 AND first_id <= ?4 LIMIT ?5",
               read, seq, window, jobs ? jobs->first : 0, jobs ? jobs->last : last_possible_id, most);
    return events;
}

int64_t Store::last_event() const {
    return db_->integer("SELECT max(seq) FROM events").value_or(0);
}
int64_t Store::first_event() const {
    return db_->integer("SELECT min(seq) FROM events").value_or(0);
}

void Store::put_record(const std::string& kind, const std::string& name, const std::string& value) {
    if (record(kind, name) != value) db_->change("REPLACE INTO records VALUES (?, ?, ?)", kind, name, value);
}

void Store::remove_record(const std::string& kind, const std::string& name) {
    db_->change("DELETE FROM records WHERE kind = ? AND name = ?", kind, name);
}

std::optional<std::string> Store::record(const std::string& kind, const std::string& name) const {
    return db_->text("SELECT value FROM records WHERE kind = ? AND name = ?", kind, name);
}

std::map<std::string, std::string> Store::records(const std::string& kind) const {
    std::map<std::string, std::string> values;
    db_->query(
        "SELECT name, value FROM records WHERE kind = ?",
        [&](Row& row) { values[row.getColumn(0).getString()] = row.getColumn(1).getString(); }, kind);
    return values;
}

std::optional<std::pair<JobId, Time>> Store::oldest_ended_batch() const {
    std::optional<std::pair<JobId, Time>> oldest;
    db_->query("SELECT id, ended_at FROM batches WHERE ended_at > 0 ORDER BY ended_at LIMIT 1",
               [&](Row& row) { oldest = {row.getColumn(0).getInt64(), time_at(row.getColumn(1).getInt64())}; });
    return oldest;
}

// The newest event always stays, so that sequence numbers never repeat.
std::optional<Time> Store::oldest_event() const {
    const auto at = db_->integer("SELECT at FROM events WHERE seq < (SELECT max(seq) FROM events) LIMIT 1");
    return at ? std::optional(time_at(*at)) : std::nullopt;
}

void Store::remove_events_before(Time time, int64_t limit) {
    db_->change("DELETE FROM events WHERE at <= ? AND seq < ?", millis(time),
                std::min(first_event() + limit, last_event()));
}

void Store::remove_jobs(IdRange ids) {
    known_runs_.clear();
    skip_ids_up_to(last_id());  // ids are never reused
    db_->change("DELETE FROM jobs WHERE last_id BETWEEN ? AND ?", ids.first, ids.last);
    db_->change("DELETE FROM attempts WHERE job BETWEEN ? AND ?", ids.first, ids.last);
    db_->change("DELETE FROM records WHERE kind = 'results' AND name BETWEEN ? AND ?", sortable(ids.first),
                sortable(ids.last));
    db_->change("DELETE FROM reports WHERE job BETWEEN ? AND ?", ids.first, ids.last);
    forget_extremes(ids);
    db_->change("DELETE FROM holdings WHERE id BETWEEN ? AND ? AND NOT is_workspace", ids.first, ids.last);
    db_->change("DELETE FROM samples WHERE job BETWEEN ? AND ?", ids.first, ids.last);
}

void Store::remove_batch(IdRange ids) {
    const JobId id = ids.first;
    db_->change("DELETE FROM lines WHERE job BETWEEN ? AND ?", ids.first, ids.last);
    last_context_.reset();
    db_->change("DELETE FROM batches WHERE id = ?", id);
    db_->change("DELETE FROM pruning_steps WHERE batch = ?", id);
    if (const auto heir = db_->integer("SELECT id FROM batches WHERE id > ? LIMIT 1", id)) {
        db_->change("UPDATE OR IGNORE contexts SET batch = ? WHERE batch = ?", *heir, id);
    }
    db_->change("DELETE FROM contexts WHERE batch = ?", id);
}

bool Store::shrink() {
    db_->run("PRAGMA incremental_vacuum(256)");
    if (db_->integer("PRAGMA freelist_count") > 0) return false;
    db_->run("PRAGMA wal_checkpoint(TRUNCATE)");
    return true;
}

}  // namespace berth::store
