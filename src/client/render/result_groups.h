// `results --group-by`: the mean of each result over the jobs that agree in some keys, as over seeds.
#pragma once

#include "client/render/results_sheet.h"

namespace berth::cli {

class ResultGroups {
public:
    // The sheet must outlive it. Jobs with other arguments or other code are never in one group.
    ResultGroups(const ResultsSheet& sheet, const Strings& headings);

    // A result sorts by its mean. It returns whether the first group has a value to show for it.
    bool sort_by(const std::string& heading, bool descending);
    void keep_first(size_t rows);

    std::vector<JobId> ids() const;
    void print(Format format) const;
    std::string json() const;

private:
    // Only the jobs that have succeeded count.
    struct Summary {
        double mean = 0;
        std::optional<double> deviation;  // It is that of a sample, so one value has none.
    };
    struct Group {
        Strings values;  // There is one for each of the keys.
        std::vector<const ResultsSheet::Row*> jobs;
        int64_t succeeded = 0;
        std::map<std::string, Summary> summaries;
    };

    static void summarise(Group& group);
    std::vector<const ResultsSheet::Field*> summarised_fields() const;

    const ResultsSheet& sheet_;
    std::vector<const ResultsSheet::Field*> keys_;
    std::vector<Group> groups_;
};

}  // namespace berth::cli
