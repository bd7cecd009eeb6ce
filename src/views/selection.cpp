#include "views/selection.h"

#include <fnmatch.h>

namespace berth::views {

namespace {

// However few match, one page looks at no more than this, so that a search does not hold up the server.
constexpr int64_t batches_per_page = 5000;
constexpr int64_t jobs_per_page = 10'000;

bool is_same_value(const std::string& one, const std::string& other) {
    const auto number = to_number(one);
    return equal_ignoring_case(one, other) || (number && number == to_number(other));
}

class Matcher {
public:
    Matcher(const core::State& state, const Selection& selection, PageBudget& budget)
        : state_(state), selection_(selection), budget_(budget), words_(split(lower(selection.search), " ")) {}

    // It stops short if the page has had its share of jobs to look at.
    IdRanges ids_in(const Batch& batch, std::optional<JobId>& stopped_at) {
        IdRanges parts;
        if (!selection_.user.empty() && selection_.user != batch.request.user) return parts;
        if (!selection_.project.empty() && !equal_ignoring_case(selection_.project, batch.request.project))
            return parts;
        for (const IdRange wanted : selection_.ids.value_or(IdRanges{IdRange::all()})) {
            const IdRange part = wanted.within(batch.ids).within({selection_.from, last_possible_id});
            if (part.size() > 0) parts.push_back(part);
        }
        if (matches_whole(batch)) return parts;
        if (!batch.templated) return {};
        std::vector<JobId> found;
        for (const IdRange part : parts) {
            for (JobId id = part.first; id <= part.last && !stopped_at; ++id) {
                if (matches_job(batch, id)) found.push_back(id);
                if (--jobs_left_ <= 0 || budget_.is_spent()) stopped_at = id + 1;
            }
        }
        return ranges_of(found);
    }

private:
    bool has_name(const std::string& name) const {
        return selection_.name.empty() || name == selection_.name ||
               fnmatch(selection_.name.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
    }

    static std::string text_of(const std::string& name, const Batch& batch, const std::vector<RawText>& command) {
        std::string text = name + ' ' + batch.request.project;
        for (const RawText& word : command) text += ' ' + word.bytes;
        return lower(text);
    }

    bool matches_whole(const Batch& batch) const {
        if (!has_name(batch.name)) return false;
        const std::string text = words_.empty() ? "" : text_of(batch.name, batch, batch.command);
        return std::ranges::all_of(words_,
                                   [&](const std::string& word) { return text.find(word) != std::string::npos; });
    }

    bool matches_job(const Batch& batch, JobId id) {
        const std::string name = fill_for_job(batch.name, batch, id);
        if (!has_name(name) && !has_name(batch.name)) return false;
        if (words_.empty()) return true;
        const std::vector<RawText> command = state_.jobs.command_of(batch, id);
        std::string text = text_of(name, batch, batch.shell ? std::vector{command.back()} : command);
        const auto sweep = sweep_of(batch, id);
        for (const auto& [key, value] : sweep) text += ' ' + lower(value);
        budget_.spend(std::ssize(text));
        return std::ranges::all_of(words_, [&](const std::string& word) {
            // lr=0.3 is not to find lr=0.33.
            for (const auto& [key, value] : sweep) {
                if (word.starts_with(lower(key) + '=')) return is_same_value(value, word.substr(key.size() + 1));
            }
            return text.find(word) != std::string::npos;
        });
    }

    const core::State& state_;
    const Selection& selection_;
    PageBudget& budget_;
    Strings words_;
    int64_t jobs_left_ = jobs_per_page;
};

}  // namespace

std::optional<JobId> each_selected(const core::State& state, const Selection& selection, PageBudget& budget,
                                   const std::function<bool(const Batch&, const IdRanges&)>& visit) {
    const auto since = selection.all || selection.ids ? std::nullopt : std::optional(state.now() - selection.since);
    const JobId first = std::max(selection.from, selection.ids ? selection.ids->front().first : 1);
    const auto batches = state.store().batches_from(first, since, batches_per_page + 1);
    Matcher matcher(state, selection, budget);
    bool is_full = false;
    for (size_t i = 0; i < batches.size(); ++i) {
        if (selection.ids && batches[i] > selection.ids->back().last) break;
        if (is_full || i == batches_per_page) return batches[i];
        const auto batch = state.jobs.batch(batches[i]);
        std::optional<JobId> stopped_at;
        const IdRanges ids = matcher.ids_in(*batch, stopped_at);
        is_full = !ids.empty() && visit(*batch, ids);
        if (stopped_at) return stopped_at;
        budget.spend(*batch);
        is_full = is_full || budget.is_spent();
    }
    return std::nullopt;
}

IdRanges selected_ids(const core::State& state, const Selection& selection, std::optional<JobId>& next) {
    IdRanges found;
    PageBudget budget;
    bool is_full = false;
    next = each_selected(state, selection, budget, [&](const Batch& batch, const IdRanges& ranges) {
        for (const IdRange ids : ranges) {
            if (is_full) break;
            if (selection.states.empty() && !batch.has_gaps) {
                found.push_back(ids);
            } else {
                for (const Job& run : state.store().jobs(ids, jobs_per_page - std::ssize(found), selection.states))
                    found.push_back(run.ids);
            }
            is_full = std::ssize(found) >= jobs_per_page;
        }
        return is_full;
    });
    if (is_full) next = found.back().last + 1;
    return normalised(std::move(found));
}

}  // namespace berth::views
