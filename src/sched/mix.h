#pragma once

#include <map>
#include <vector>

#include "sched/fleet.h"

namespace berth::sched {

// What `adaptive` packing has learned from the jobs submitted so far: how much of a worker's free GPU capacity that
// mix of jobs could not use. A placement is as good as it keeps that waste from growing.
class Mix {
public:
    void note(const Request& request, int64_t jobs);
    void note_fleet_change() { is_stale_ = true; }

    // Takes in what has been noted, if that is enough to matter. True if waste() has changed.
    bool refresh(const Fleet& fleet);

    // In cards. It is 0 for a worker of a kind that the last refresh did not see.
    double waste(const WorkerSpec& spec, const Load& load) const;

private:
    // A kind of job, as it would sit on one kind of card.
    struct Need {
        Share share = 0;
        Millicpus millicpus = 0;
        Bytes mem = 0;
        double weight = 0;
    };

    struct Outlook {
        std::vector<Need> needs;  // by share
        double price = 0;         // of taking a card that jobs tied to its model will want
    };

    using CardKind = std::pair<std::string, Bytes>;

    std::vector<Need> needs_on(const Card& card) const;
    void set_prices(const std::map<CardKind, double>& cards);

    std::map<Request, double> seen_;  // with only the members that matter here
    double jobs_ = 0;
    double jobs_at_refresh_ = 0;
    bool is_stale_ = true;
    std::map<CardKind, Outlook> outlooks_;
    double millicpus_per_card_ = 0;
    double mem_per_card_ = 0;
};

}  // namespace berth::sched
