#pragma once

#include "api/requests.h"
#include "server/core/fleet/failure_streaks.h"
#include "server/core/fleet/quarantine.h"
#include "server/core/jobs/table/table.h"
#include "server/store/job_directories.h"

namespace berth::core {

// What a worker's connection has proved itself to be.
struct Credential {
    bool local = false;
    std::string pool;
    std::string only_for;  // the one user whose jobs it may take; empty for everyone's
};

// Says how much of a log the server has.
using LogSize = std::function<Bytes(LaunchId, api::Stream)>;

// What a rented worker's pool says of it.
struct RentedStanding {
    sched::AllocationTerms terms;
    bool is_leaving = false;
    bool awaits_others = false;  // that were rented with it for one job
    bool operator==(const RentedStanding&) const = default;
};

struct WorkerEntry {
    WorkerRecord record;  // the part that is stored
    std::optional<RentedStanding> rented;
    Time joined_at;
    Time heard_at;
    Duration silence{};  // only time that the server was there to observe
    std::optional<Time> ends_at;
    std::optional<Duration> idle_timeout;
    bool leaving = false;
    std::optional<bool> cards_wanted;              // as it was last told
    bool is_drained = false;                       // It was so when the scheduler was last told.
    std::map<LaunchId, api::InputProgress> input;  // of its jobs that are being fed
    std::vector<CardUse> card_use;
    std::set<LaunchId> orphans;  // launches that it still runs although their jobs have moved on
};

// The workers that the server knows: who may join, and which are online, silent, drained or forgotten.
// It tells the scheduler of every change. Joining is in joining.cpp, and draining in draining.cpp.
class Roster : public Component {
public:
    Roster(Shared& shared, JobTable& jobs, Quarantine& quarantine, FailureStreaks& streaks)
        : Component(shared), jobs_(jobs), quarantine_(quarantine), streaks_(streaks), heartbeat_at_(shared.now) {}

    void load();

    const std::map<std::string, WorkerEntry>& workers() const { return workers_; }
    const WorkerEntry& at(const std::string& name) const { return workers_.at(name); }
    bool is_connected(const std::string& name) const { return sessions().of(name) != nullptr; }

    std::vector<store::JobDirectory> directories_to_remove_on(const std::string& name) const;

    std::optional<std::string> objection_to(const api::Hello& hello, const Credential& credential) const;
    // Whether two machines share a directory is tested, so a worker joins only once it has looked for the server's.
    // It returns false if there is nothing to ask.
    bool ask_to_test_disk(SessionId session, const api::Hello& hello);

    void join(SessionId session, const Credential& credential, const api::Hello& hello, const LogSize& log_size);
    void disconnect(SessionId session, const std::string& cause);
    void dismiss(SessionId session, api::Dismissal dismissal);
    void hang_up(SessionId session);

    // What a connected worker says of itself.
    void note_heard(const std::string& name) {
        workers_.at(name).silence = {};
        workers_.at(name).heard_at = now();
    }
    void note_leaving(const std::string& name);
    void note_input(const std::string& name, LaunchId launch, api::InputProgress progress);
    api::InputProgress input_of(const Job& job) const;
    void note_cards(const std::string& name, const CardReport& report);
    void note_card_use(const std::string& name, std::vector<CardUse> use) {
        workers_.at(name).card_use = std::move(use);
    }
    void note_ended(const std::string& name, LaunchId launch);

    void set_rented_standing(const std::string& name, const RentedStanding& standing);
    void change(const Caller& caller, const std::string& wanted, api::WorkerAction action,
                const api::WorkerChange& change);

    // Sees to the downtimes that have begun or ended.
    void review_downtimes();
    // Removes a worker that is offline. Its attempts end with `outcome`.
    void remove(const std::string& name, const Outcome& outcome);

    // Sends the heartbeats that are due. Returns the workers that have been silent for too long, whose attempts it
    // has given up as lost.
    Strings send_heartbeats();
    std::optional<Time> next_heartbeat() const;

private:
    std::optional<std::string> objection_to_cards(const WorkerSpec& spec) const;
    void inherit_from_former_self(const std::string& name);
    void reconcile_attempts(const api::Hello& hello);
    void stop_orphans(const api::Hello& hello, const Credential& credential);
    void take_readings(const std::string& name, const std::vector<CardReading>& readings);

    std::string drain(const std::string& name, const api::WorkerChange& change);
    void publish(const std::string& name);
    void save(const std::string& name);
    void give_up_attempts(const std::string& name, const Outcome& outcome);
    std::string worker_named(const std::string& wanted) const;

    Duration heartbeat_interval() const;
    bool needs_heartbeats(const std::string& name) const;
    bool count_silence(const std::string& name);

    JobTable& jobs_;
    Quarantine& quarantine_;
    FailureStreaks& streaks_;
    std::map<std::string, WorkerEntry> workers_;
    Time heartbeat_at_;
};

}  // namespace berth::core
