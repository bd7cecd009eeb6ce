// Which jobs a rerun repeats, in which new batches, and under which ids.
#pragma once

#include "api/requests.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {

// Jobs of one batch that become one new batch.
struct Portion {
    IdRanges ids;
    JobId batch = 0;
    Request request;
    int edition = 0;
    bool is_named = true;      // Otherwise it is only a dependant.
    bool takes_values = true;  // It is named, or has its sweep values from such a job through --after-each.
    int64_t copies = 1;        // Each job becomes so many.

    int64_t new_size() const { return count_ids(ids) * copies; }
};

struct RerunPlan {
    std::vector<Portion> portions;
    IdSet named;
    IdSet replaced;  // It also has the jobs that are left out, since --sweep would make them like another.
};

// The samples of the request must have been drawn.
RerunPlan plan_rerun(const JobTable& table, const Caller& caller, const api::RerunRequest& request, Strings& warnings);

// The ids that the new jobs get, in the order of the old ones.
class Renumbering {
public:
    Renumbering(const std::vector<Portion>& portions, JobId first);

    const IdSet& old_ids() const { return old_ids_; }

    // It leaves out the jobs that are not run again.
    IdRanges operator()(const IdRanges& ranges) const;

private:
    struct Move {
        IdRange from;
        JobId to = 0;
        int64_t copies = 1;
    };

    IdSet old_ids_;
    std::map<JobId, Move> moves_;  // They are by their last old id.
};

}  // namespace berth::core
