#include <set>

#include "base/json_mapping.h"
#include "client/cli/commands/commands.h"
#include "client/pull.h"
#include "client/terminal/terminal.h"
#include "transfer/directory_sink.h"
#include "transfer/gathering.h"

namespace berth::cli {

struct PulledFile {
    RawText path;
    transfer::Arrival result = transfer::Arrival::copied;
    std::optional<std::string> error;
};
BOOST_DESCRIBE_STRUCT(PulledFile, (), (path, result, error))

namespace {

using transfer::Arrival;

class Pull {
public:
    explicit Pull(const Arguments& arguments) : arguments_(arguments) {}

    int run() {
        client_.each_job(arguments_.ids(), [&](const api::JobView& job) { plan_for(job); });
        if (sources_.empty()) fail(Fault::refused, "there is nothing to pull: {}", why_nothing_);
        // Where several have the same file, the newest goes first, and stays.
        std::ranges::stable_sort(sources_, std::greater(), &Source::ended_at);
        find_latest_versions();
        for (const Source& source : sources_) copy(source);
        if (arguments_.has("json")) print(to_json(files_) + "\n");
        const auto count = [&](Arrival result) { return std::ranges::count(files_, result, &PulledFile::result); };
        if (const auto differing = count(Arrival::differs); differing > 0)
            say(fmt::format("did not replace {}; --force overwrites, and --to pulls elsewhere",
                            counted(differing, "file")));
        if (count(Arrival::same) == std::ssize(files_) && !has_missed_some_ && !arguments_.has("json"))
            say(files_.empty() ? "the jobs have created or changed no files" : "everything is here already");
        return has_missed_some_ || count(Arrival::differs) + count(Arrival::failed) > 0 ? 1 : 0;
    }

private:
    struct Source {
        JobId job = 0;
        JobId batch = 0;
        size_t attempt = 0;
        size_t rank = 0;
        std::string worker;
        Time ended_at;
        os::Path to;
        bool is_for_checkpoints = false;
        std::vector<api::CopyView> copies;  // These are gathered into one folder.
        int edition = 0;
    };

    // From within the checkout, files land where the job would have written them without a snapshot.
    os::Path destination_for(const api::JobView& job) const {
        if (const auto to = arguments_.value("to")) return *to;
        const os::Path here = std::filesystem::current_path();
        std::error_code error;
        const os::Path top = std::filesystem::canonical(job.checkout.value_or(RawText{}).bytes, error);
        const bool is_within = !error && (here.native() + '/').starts_with(top.native() + '/');
        return is_within ? top.lexically_relative(here) : ".";
    }

    // The latest come first. Earlier code's files would bring back what the user or the job has since replaced or
    // removed.
    std::vector<size_t> attempts_to_pull(const api::JobView& job) const {
        if (const auto wanted = arguments_.integer("attempt", 1, INT32_MAX)) {
            if (*wanted > std::ssize(job.history)) fail(Fault::refused, "job {} has no attempt {}", job.id, *wanted);
            return {static_cast<size_t>(*wanted)};
        }
        std::vector<size_t> attempts;
        std::set<std::string> workers;  // On these, the files of earlier code were carried over.
        for (size_t attempt = job.history.size(); attempt > 0; --attempt) {
            const api::AttemptView& view = job.history[attempt - 1];
            const size_t known = workers.size();
            workers.insert(view.workers.begin(), view.workers.end());
            if (view.edition == job.history.back().edition) {
                attempts.push_back(attempt);
            } else if (workers.size() > known) {
                warn(fmt::format(
                    "job {0} ran earlier code on {1}; `berth pull {0} --attempt {2} --to DIR` copies what that wrote",
                    job.id, join(view.workers, ", "), attempt));
            }
        }
        return attempts;
    }

    void plan_for(const api::JobView& job) {
        if (user_.empty()) user_ = client_.status().user;
        if (job.user != user_)
            fail(Fault::forbidden, "job {} belongs to {}; only its owner reads its files", job.id, job.user);
        why_nothing_ = fmt::format(
            "job {} {}", job.id,
            job.history.empty()
                ? "has not run"
                : "has no snapshot, so it wrote its files in place; --checkpoints copies its checkpoint directory");
        const os::Path to = destination_for(job);
        for (const size_t attempt : job.snapshot ? attempts_to_pull(job) : std::vector<size_t>()) {
            const api::AttemptView& view = job.history[attempt - 1];
            for (size_t rank = 0; rank < view.workers.size(); ++rank)
                sources_.push_back({job.id,
                                    job.batch,
                                    attempt,
                                    rank,
                                    view.workers[rank],
                                    view.ended_at.value_or(Time::max()),
                                    to,
                                    false,
                                    {},
                                    view.edition});
        }
        if (arguments_.has("checkpoints") && !job.history.empty())
            plan_checkpoints_of(job, to / fmt::format("checkpoints/{}", job.id));
    }

    void plan_checkpoints_of(const api::JobView& job, const os::Path& to) {
        client_.require_own_revision();
        const auto wanted = arguments_.integer("attempt", 1, INT32_MAX);
        std::vector<api::CopyView> copies;
        std::set<int> missed;
        std::optional<int> surviving;
        for (const api::CopyView& copy : job.checkpoints) {
            const bool is_wanted = copies.empty() ? wanted.value_or(copy.attempt) == copy.attempt
                                                  : copy.generation == copies.front().generation;
            if (is_wanted) copies.push_back(copy);
            if (is_wanted || wanted || copy.lost) continue;
            if (copy.missed) missed.insert(copy.attempt);
            if (!surviving && copies.front().lost) surviving = copy.attempt;
        }
        if (wanted && copies.empty()) fail(Fault::refused, "job {} has no checkpoints of attempt {}", job.id, *wanted);
        if (surviving)
            warn(
                fmt::format("the latest checkpoints of job {0} are lost; `berth pull {0} --checkpoints --attempt {1}` "
                            "copies earlier ones",
                            job.id, *surviving));
        for (const int attempt : missed)
            warn(
                fmt::format("job {0} went on without the checkpoints of attempt {1}; `berth pull {0} --checkpoints "
                            "--attempt {1} --to DIR` copies those",
                            job.id, attempt));
        sources_.push_back({.job = job.id, .to = to, .is_for_checkpoints = true, .copies = std::move(copies)});
    }

    void gather_checkpoints(const Source& source, transfer::Sink& sink) {
        const auto fetch = [&](const transfer::RanksCopy& copy, transfer::Sink& into) {
            const net::Fields query{{"generation", std::to_string(source.copies.front().generation)},
                                    {"node", std::to_string(copy.ranks.front())}};
            fetch_files(client_, source.job, api::FileSet::checkpoints, query, into);
        };
        transfer::Gathering gathering{.fetch = fetch, .on_rivals = [&](const std::string& path, int kept, int other) {
                                          warn_of_ranks(source.to / path, static_cast<size_t>(kept),
                                                        static_cast<size_t>(other));
                                      }};
        for (const api::CopyView& copy : source.copies)
            gathering.sources.push_back({copy.id, copy.ranks, copy.num_nodes});
        gathering.into(sink);
    }

    // A program that loads the folder could take parts of two checkpoints for one.
    void warn_of_leftovers(const Source& source) const {
        Strings leftovers;
        std::error_code error;
        for (std::filesystem::recursive_directory_iterator entry(source.to, error), end; entry != end;
             entry.increment(error)) {
            const os::Path path = entry->path().lexically_normal();
            if (!entry->is_directory(error) && !givers_.contains(path)) leftovers.push_back(path);
        }
        if (!leftovers.empty())
            warn(fmt::format("the folder still has {} that these checkpoints of job {} do not have, such as {}",
                             counted(std::ssize(leftovers), "file"), source.job, leftovers.front()));
    }

    static void warn_of_ranks(const os::Path& path, size_t kept, size_t other) {
        warn(fmt::format("several ranks wrote {}; that of rank {} is kept, and that of rank {} left out",
                         path.lexically_normal().string(), kept, other));
    }

    void fetch_workspace(const Source& source, transfer::Sink& sink) {
        fetch_files(client_, source.job, api::FileSet::workspace,
                    {{"attempt", std::to_string(source.attempt)}, {"node", std::to_string(source.rank)}}, sink);
    }

    // A job that has come back to a worker finds there what an attempt wrote before the one in between. Likewise,
    // the workspaces of one batch before and after a `retry --snapshot` each have older files of the other.
    void find_latest_versions() {
        std::map<std::pair<JobId, std::string>, size_t> later_attempts;
        std::set<JobId> returners;
        decltype(visited_) listed;
        std::set<JobId> with_editions;
        for (const Source& source : sources_) {
            if (source.edition > 0) with_editions.insert(source.batch);
            size_t& later = later_attempts[{source.job, source.worker}];
            if (std::exchange(later, source.attempt) > source.attempt + 1) returners.insert(source.job);
        }
        for (const Source& source : sources_) {
            const bool may_be_older = returners.contains(source.job) || with_editions.contains(source.batch);
            if (source.is_for_checkpoints || source.rank > 0 || !may_be_older) continue;
            if (!listed.emplace(source.batch, source.worker, source.edition).second) continue;
            transfer::Lister lister([&](const transfer::Item& item) {
                int64_t& latest = latest_versions_[{source.batch, item.path.bytes}];
                if (item.kind == transfer::ItemKind::file) latest = std::max(latest, item.modified_ns);
            });
            try {
                fetch_workspace(source, lister);
            } catch (const Error&) {
                continue;  // The copy will tell of it.
            }
        }
    }

    void copy(const Source& source) {
        if (!source.is_for_checkpoints && !visited_.emplace(source.batch, source.worker, source.edition).second) return;
        const auto may_overwrite = [&](const os::Path& path) {
            return arguments_.has("force") && !givers_.contains(path);
        };
        transfer::DirectorySink sink(source.to, may_overwrite,
                                     std::bind_front(&Pull::take_note, this, std::cref(source)));
        try {
            transfer::FilteredSink latest(sink, [&](const transfer::Item& item) {
                const auto version = latest_versions_.find({source.batch, item.path.bytes});
                return source.rank > 0 || version == latest_versions_.end() || item.modified_ns >= version->second;
            });
            source.is_for_checkpoints ? gather_checkpoints(source, sink) : fetch_workspace(source, latest);
            sink.remove_stale_parts();
            if (source.is_for_checkpoints) warn_of_leftovers(source);
        } catch (const Error& error) {
            say(error.what());
            has_missed_some_ = true;
        }
    }

    void take_note(const Source& source, const os::Path& path, Arrival arrival, const std::string& cause) {
        const auto [entry, is_first] = givers_.try_emplace(path, &source);
        const Source& giver = *entry->second;
        // The same source tells of it again after an interruption.
        if (!is_first && (&giver == &source || arrival == Arrival::same)) return;
        PulledFile file{{path}, arrival, unless_empty(cause)};
        if (!is_first && arrival == Arrival::differs) {
            if (giver.job == source.job && giver.attempt != source.attempt) return;  // it is from an earlier attempt
            if (giver.job == source.job) return warn_of_ranks(path, giver.rank, source.rank);
            file = {{path},
                    Arrival::failed,
                    fmt::format("job {} on {} has another than job {} on {}; pull them apart with --to", source.job,
                                source.worker, giver.job, giver.worker)};
        }
        if (file.result == Arrival::copied && !arguments_.has("json")) print(printable(file.path.bytes) + "\n");
        if (file.result == Arrival::differs) say(file.path.bytes + " is here already, and differs");
        if (file.error) say(fmt::format("{} was not copied: {}", file.path.bytes, *file.error));
        files_.push_back(std::move(file));
    }

    const Arguments& arguments_;
    Client client_;
    std::string user_;
    std::vector<Source> sources_;
    std::string why_nothing_;
    std::set<std::tuple<JobId, std::string, int>> visited_;  // Each workspace is here by batch, worker and edition.
    std::map<os::Path, const Source*> givers_;               // the first source that had each path
    std::map<std::pair<JobId, std::string>, int64_t> latest_versions_;  // These times are by batch and path.
    std::vector<PulledFile> files_;
    bool has_missed_some_ = false;
};

int pull_files(const Arguments& arguments) {
    return Pull(arguments).run();
}

}  // namespace

Commands pull_commands() {
    return {{"pull",
             "IDS...",
             "Copy here what jobs with a snapshot have created or changed",
             {{"to", "DIR", "Where to (default: the top of their checkout if you are in it, else this directory)"},
              {"checkpoints", "", "Also copy each job's checkpoint directory, to checkpoints/ID"},
              {"attempt", "N", "Take the files of that attempt rather than the newest"},
              {"force", "", "Overwrite files that differ"},
              json_option()},
             "berth pull 7-12\nberth pull 9 --checkpoints --to results",
             pull_files}};
}

}  // namespace berth::cli
