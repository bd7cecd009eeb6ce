#pragma once

#include <functional>
#include <map>
#include <optional>

#include "worker/log_shipper.h"

namespace berth::worker {

// A worker's side of the protocol, with no I/O or clock of its own. It keeps each launch until the server has its
// end on disk, and says everything again after a reconnection.
class Agent {
public:
    using Send = std::function<void(api::ToServer)>;

    // The server's own worker ships no logs: its jobs write them in place.
    Agent(api::Hello introduction, Runner& runner);
    Agent(const Agent&) = delete;
    Agent& operator=(const Agent&) = delete;
    ~Agent() = default;

    // The server asks for this. Its own worker does it beforehand, and so has joined before any client is answered.
    void find_disk(const RawText& servers_root);

    void connect(Send send, std::optional<Duration> time_left = {}, api::LinkEnds link = {});
    void disconnect();
    void receive(const api::ToWorker& message);

    void report_cards(CardReport report);
    void report_use(api::UseReport report) const;
    void report_probe(ProbeResult result) const { tell({.probed = std::move(result)}); }
    // The cards have been sampled. Unless it `is_fresh`, a launch has ended since that began, and another follows.
    void note_sample(bool is_fresh);

    // Sends new output, and the ends that were waiting for it. Call it now and then while launches are held.
    void flush();

    // Stops every job and takes no more.
    void leave(StopCause cause, const std::string& reason);

    bool holds_launches() const { return !held_.empty(); }
    bool runs_jobs() const;

    // False while the server places no job on this worker's cards.
    bool cards_are_wanted() const { return cards_are_wanted_; }

    // Called when a launch that claimed cards has ended. It returns true if a fresh sample will follow.
    std::function<bool()> on_cards_freed = [] { return false; };
    std::function<void(const std::string& uuid)> on_probe_wanted = [](const std::string&) {};
    std::function<void()> on_cards_wanted_or_not = [] {};

private:
    struct Held {
        Claim claim;
        std::optional<api::Started> started;
        std::optional<api::NewResults> results;
        std::optional<api::Ended> ended;
        std::optional<Outcome> provisional_outcome;
        std::optional<api::ToServer> readiness;  // It is here until the word to go on has come.
        int samples_awaited = 0;
        bool vacancy_sent = false;
        bool end_sent = false;
        std::optional<api::Receipt> receipt;
    };

    void hold(LaunchId id, const Claim& claim);
    void say_hello();
    void on_results(const api::NewResults& results);
    void welcome(const api::Welcome& welcome);
    void launch(const api::Launch& launch);
    void start(LaunchId id, const std::string& image_digest);
    void take_receipt(const api::Receipt& receipt);
    void take_log_answer(bool stored, bool waits_for_reader);
    void report_ends();
    void report_end(LaunchId id);
    void on_started(const api::Started& started);
    void on_ready(LaunchId id, const std::string& image_digest);
    void on_vacated(const api::Ended& ended);
    void on_ended(const api::Ended& ended);
    void tell(api::ToServer message) const;

    api::Hello introduction_;
    Runner& runner_;
    LogShipper logs_;
    std::map<LaunchId, Held> held_;
    Send send_;
    bool welcomed_ = false;
    bool server_stores_logs_ = true;
    bool cards_are_wanted_ = true;
    std::optional<std::string> leaving_;
    std::optional<CardReport> untold_cards_;
};

}  // namespace berth::worker
