#include "cli/commands/pull.h"

#include <set>

#include "base/json_mapping.h"
#include "client/pull.h"
#include "terminal/terminal.h"
#include "transfer/directory_sink.h"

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
        api::FileSet set = api::FileSet::workspace;
        JobId job = 0;
        JobId batch = 0;
        size_t attempt = 0;
        size_t rank = 0;
        std::string worker;
        Time ended_at;
        os::Path to;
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

    void plan_for(const api::JobView& job) {
        if (user_.empty()) user_ = client_.require(Ability::snapshot).user;
        if (job.user != user_)
            fail(Fault::forbidden, "job {} belongs to {}; only its owner reads its files", job.id, job.user);
        why_nothing_ = fmt::format(
            "job {} {}", job.id,
            job.history.empty()
                ? "has not run"
                : "has no snapshot, so it wrote its files in place; --checkpoints copies its checkpoint directory");
        const os::Path to = destination_for(job);
        for (size_t attempt = job.history.size(); attempt > 0; --attempt) {
            const api::AttemptView& view = job.history[attempt - 1];
            for (size_t rank = 0; rank < view.workers.size(); ++rank) {
                Source source{api::FileSet::workspace,
                              job.id,
                              job.batch,
                              attempt,
                              rank,
                              view.workers[rank],
                              view.ended_at.value_or(Time::max()),
                              to};
                if (job.snapshot) sources_.push_back(source);
                source.set = api::FileSet::checkpoints;
                source.to /= fmt::format("checkpoints/{}", job.id);
                if (arguments_.has("checkpoints")) sources_.push_back(source);
            }
        }
    }

    void copy(const Source& source) {
        const bool is_workspace = source.set == api::FileSet::workspace;
        if (!visited_.emplace(source.set, is_workspace ? source.batch : source.job, source.worker).second) return;
        // A job's checkpoints are those of its latest attempt that left any.
        const auto chosen = checkpoint_attempts_.find(source.job);
        if (!is_workspace && chosen != checkpoint_attempts_.end() && chosen->second != source.attempt) return;
        const auto may_overwrite = [&](const os::Path& path) {
            return arguments_.has("force") && !givers_.contains(path);
        };
        const size_t files_before = files_.size();
        transfer::DirectorySink sink(source.to, may_overwrite,
                                     std::bind_front(&Pull::take_note, this, std::cref(source)));
        try {
            fetch_files(client_, source.job, source.attempt, source.rank, source.set, sink);
        } catch (const Error& error) {
            say(error.what());
            has_missed_some_ = true;
        }
        if (!is_workspace && files_.size() > files_before) checkpoint_attempts_[source.job] = source.attempt;
    }

    void take_note(const Source& source, const os::Path& path, Arrival arrival, const std::string& cause) {
        const auto [entry, is_first] = givers_.try_emplace(path, &source);
        const Source& giver = *entry->second;
        // The same source tells of it again after an interruption.
        if (!is_first && (&giver == &source || arrival == Arrival::same)) return;
        PulledFile file{{path}, arrival, unless_empty(cause)};
        if (!is_first && arrival == Arrival::differs) {
            if (giver.job == source.job && giver.attempt != source.attempt) return;  // it is from an earlier attempt
            if (giver.job == source.job)
                return warn(
                    fmt::format("{} differs between ranks; that of rank {} is kept, and that of rank {} left out",
                                path.string(), giver.rank, source.rank));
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
    std::set<std::tuple<api::FileSet, JobId, std::string>> visited_;
    std::map<JobId, size_t> checkpoint_attempts_;
    std::map<os::Path, const Source*> givers_;  // the first source that had each path
    std::vector<PulledFile> files_;
    bool has_missed_some_ = false;
};

}  // namespace

int pull_files(const Arguments& arguments) {
    return Pull(arguments).run();
}

}  // namespace berth::cli
