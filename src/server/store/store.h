// The server's database: one SQLite file, with a row for each batch and for each run of jobs.
//
// Records are JSON, so that a new member needs no migration; schema.cpp has the rules. All changes between two commits
// share one transaction, so a busy server syncs once for many requests.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/batch.h"
#include "model/ending.h"
#include "model/event.h"
#include "model/reports.h"
#include "os/fd.h"

namespace berth::store {

class Database;

// The open transaction can no longer be trusted: roll it back.
class StoreError : public Error {
public:
    explicit StoreError(const std::string& message) : Error(Fault::storage, message) {}
};

struct DueHooks {
    IdRange ids;
    std::string input;  // Only that of a single job is stored.
};
BOOST_DESCRIBE_STRUCT(DueHooks, (), (ids, input))

// The name of a "server" record that only a shared server's database has.
constexpr const char* shared_mark = "shared";

// The name of a "server" record that only a backup has.
constexpr const char* backup_mark = "backup";

// The files that a job has left in its checkpoint directories, or the jobs of a batch in its workspaces.
struct Holding {
    struct Key {
        JobId id = 0;
        bool is_workspace = false;
    };

    Key key;
    Time at;  // They were last written then.
    Bytes bytes = 0;
    bool is_partly_out_of_reach = false;
};

struct RoomTaken {
    std::string user;
    Bytes bytes = 0;
    int64_t unmeasured = 0;
    JobId largest_job = 0;
    Bytes largest_bytes = 0;
};

// A job's results as they stood when one key had its best value.
struct BestResults {
    int launch = 0;
    std::string json;
};

struct Competition {
    int64_t arrivals = 0;
    int64_t better = 0;
};

// Everything that the server keeps. Writes open a transaction, which reads see, and which commit() makes durable.
class Store {
public:
    // Creates or upgrades the database. One that is damaged or from a newer berth is refused and left untouched.
    explicit Store(const os::Path& file);
    Store(const Store&) = delete;
    Store& operator=(const Store&) = delete;
    virtual ~Store();

    virtual void commit();
    void roll_back();
    bool has_changes() const;
    int64_t count_of_changes() const;

    // Why no new work should be taken on, if the disk is full. The database has a reserve there, for recording the end
    // of the work that is under way.
    std::optional<std::string> lack_of_room();

    // `key` is the submission's idempotency key, if it has one.
    void add_batch(const Batch& batch, const Context& context, const std::string& key);
    void add_lines(JobId first, const std::vector<std::string_view>& lines);
    void update_batch(const Batch& batch, std::optional<Time> ended_at);
    void amend_batch(const Batch& batch);  // its end stays as it is
    std::optional<Batch> batch(JobId id) const;
    std::optional<JobId> last_batch_of(const std::string& user) const;
    // Whether a batch has ended before that time, or more than so many have.
    bool has_ended_batches_beyond(Time since, int64_t count) const;
    std::optional<JobId> batch_with_key(const std::string& key) const;
    Context context(JobId batch) const;
    std::string line(JobId job) const;
    // It adds those of the jobs, each with a NUL after it.
    void append_lines(IdRange ids, std::string& text) const;

    std::vector<JobId> unfinished_batches() const;
    std::vector<JobId> batches_with_dependencies(JobId from) const;
    std::vector<JobId> latest_ended_batches(Time since, int64_t limit) const;

    // Ascending, from the one that holds `from`. With `ended_since`, those that ended before it are left out.
    std::vector<JobId> batches_from(JobId from, std::optional<Time> ended_since, int64_t limit) const;

    // Descending, from the one that holds `from`. With `states`, only those that have a job in one of them.
    std::vector<JobId> batches_back_from(JobId from, std::optional<Time> ended_since,
                                         const std::vector<JobState>& states, int64_t limit) const;

    // `job` is new, or is all or part of one stored run.
    void put_job(const Job& job);

    // The runs in `ids`, cut to it, in order. With `states`, only those in one of them.
    std::vector<Job> jobs(IdRange ids, int64_t limit, const std::vector<JobState>& states = {}) const;
    // The last id in so many rows from that id on, if there are that many.
    JobId last_id_of_rows(JobId from, int64_t rows) const;
    std::vector<Job> unkept_jobs(IdRange batch, int64_t limit) const;
    std::map<std::string, int64_t> tally(IdRange ids) const;
    // These two pass over the jobs whose end is no failure, and count the removed ones.
    std::optional<Failure> first_failure(IdRange ids) const;
    int64_t count_failures(IdRange ids) const;
    bool has_held_cards(JobId job) const;
    JobId last_id() const;
    void skip_ids_up_to(JobId id);

    // Jobs that did not succeed leave this trace when they are removed, so that they never pass for a success.
    void add_removed_failure(const Failure& failure);
    // Those within `ids`, cut to it, in order.
    std::vector<Failure> removed_failures(IdRange ids) const;

    // What `last` means in each of a user's sessions.
    void put_last_of_session(const std::string& user, const std::string& session, IdRange ids, Time now);
    std::optional<IdRange> last_of_session(const std::string& user, const std::string& session) const;
    void forget_sessions_before(Time time);

    // keep_for passes over what has a holding, until that has expired. One that is measured as empty is removed.
    void put_holding(Holding::Key key, JobId batch, const std::string& user, Time time);
    void remove_holding(Holding::Key key);
    bool has_holding(Holding::Key key) const;
    bool has_unexpired_holdings(IdRange ids, bool of_workspaces) const;
    std::optional<Holding> holding_to_measure() const;
    void put_measurement(const Holding& holding);
    bool measure_partial_holdings_again();                     // It returns whether there are any.
    int64_t expire_holdings_before(Time time, int64_t limit);  // It returns how many it took.
    std::vector<RoomTaken> room_taken() const;                 // The largest comes first.

    // They are removed with their job.
    void add_reports(LaunchId launch, const Reports& history);
    std::vector<Report> reports(LaunchId launch) const;
    std::optional<BestResults> best_results(JobId job, const std::string& key, bool is_greatest) const;
    void forget_extremes(IdRange ids);
    void put_results(JobId job, const std::string& json);
    std::string results(JobId job) const;
    void put_samples(LaunchId launch, const UseHistory& history);
    std::optional<UseHistory> samples(LaunchId launch) const;

    // Enters the job at that step of its batch's --prune, among those with its code. A lesser score is better.
    Competition compete(const Job& job, size_t step, double score);

    void add_event(const Event& event);

    // Looks at no more than `window` events after `seq`, and returns those that touch `jobs`, if they are given.
    std::vector<Event> events_after(int64_t seq, int64_t window, std::optional<IdRange> jobs,
                                    int64_t most = INT64_MAX) const;
    int64_t last_event() const;
    int64_t first_event() const;

    // The ended jobs for which on_job_end is yet to be called, in the order of their ends.
    void add_due_hooks(const DueHooks& hooks);
    std::optional<DueHooks> first_due_hooks() const;
    void drop_first_due_hook();

    // Small things by kind and name, as JSON: workers, tokens, pools, counters.
    void put_record(const std::string& kind, const std::string& name, const std::string& value);
    void remove_record(const std::string& kind, const std::string& name);
    std::optional<std::string> record(const std::string& kind, const std::string& name) const;
    std::map<std::string, std::string> records(const std::string& kind) const;

    // The batch that ended first, and when.
    std::optional<std::pair<JobId, Time>> oldest_ended_batch() const;
    std::optional<Time> oldest_event() const;

    void remove_jobs(IdRange ids);  // They are whole rows, and take their samples and results along.
    void remove_batch(IdRange ids);
    void remove_events_before(Time time, int64_t limit);

    // Gives some free pages back to the file system, and says whether that was all. Call it with no transaction open.
    bool shrink();

    // Copies some pages to `file` at each call of the result, which says when it is done. Call it between
    // transactions; changes made meanwhile are carried along.
    std::function<bool()> start_backup(const os::Path& file);
    // The snapshots that a backup has brought along, as server/store/contents.h put them there.
    void each_backed_up_content(
        const std::function<void(const std::string& user, const std::string& digest, std::string compressed)>& visit);
    void drop_backed_up_contents();

private:
    void reconsider_batch_of(Holding::Key key);
    IdRanges failed_rows(IdRange ids, int64_t limit) const;

    // The row with exactly these ids, if it was written lately.
    const Job* known_run(IdRange ids) const;
    void remember(const Job& run) const;
    void put_attempts_apart(const Job& job, const Job* known);
    void read_attempts_apart(Job& job) const;

    std::unique_ptr<Database> db_;
    // What was written last is what the next step most often needs.
    mutable std::deque<Job> known_runs_;
    std::optional<Context> last_context_;
};

}  // namespace berth::store
