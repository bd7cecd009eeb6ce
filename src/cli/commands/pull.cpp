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
        for (const Source& source : sources_) copy(source);
        if (arguments_.has("json")) print(to_json(files_) + "\n");
        const auto count = [&](Arrival result) { return std::ranges::count(files_, result, &PulledFile::result); };
        if (const auto differing = count(Arrival::differs); differing > 0)
            say(fmt::format("kept {} of yours; --force overwrites, and --to pulls elsewhere",
                            counted(differing, "file")));
        if (count(Arrival::same) == std::ssize(files_) && !has_missed_some_ && !arguments_.has("json"))
            say(files_.empty() ? "the jobs have created or changed no files" : "everything is here already");
        return has_missed_some_ || count(Arrival::differs) + count(Arrival::failed) > 0 ? 1 : 0;
    }

private:
    struct Source {
        JobId job = 0;
        size_t attempt = 0;
        api::FileSet set = api::FileSet::workspace;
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
        why_nothing_ =
            fmt::format(job.history.empty() ? fmt::runtime("job {} has not run")
                                            : fmt::runtime("job {} has no snapshot, so it wrote its files in "
                                                           "place; --checkpoints copies its checkpoint directory"),
                        job.id);
        std::set<std::string> workers;
        for (size_t attempt = job.history.size(); attempt > 0; --attempt) {
            const std::string& worker = job.history[attempt - 1].worker;
            if (job.snapshot && workspaces_.emplace(job.batch, worker).second)
                sources_.push_back({job.id, attempt, api::FileSet::workspace, destination_for(job)});
            if (arguments_.has("checkpoints") && workers.insert(worker).second) {
                sources_.push_back({job.id, attempt, api::FileSet::checkpoints,
                                    destination_for(job) / "checkpoints" / std::to_string(job.id)});
            }
        }
    }

    void copy(const Source& source) {
        // A job's checkpoints are those of its latest attempt that left any.
        const bool is_for_checkpoints = source.set == api::FileSet::checkpoints;
        if (is_for_checkpoints && has_checkpoints_.contains(source.job)) return;
        std::set<os::Path> told;
        transfer::DirectorySink sink(source.to, arguments_.has("force"),
                                     [&](const os::Path& path, Arrival arrival, const std::string& cause) {
                                         if (told.insert(path).second)
                                             report({{path.lexically_normal()}, arrival, unless_empty(cause)});
                                     });
        try {
            fetch_files(client_, source.job, source.attempt, source.set, sink);
        } catch (const Error& error) {
            say(error.what());
            has_missed_some_ = true;
        }
        if (is_for_checkpoints && !told.empty()) has_checkpoints_.insert(source.job);
    }

    void report(PulledFile file) {
        if (file.result == Arrival::copied && !arguments_.has("json")) print(printable(file.path.bytes) + "\n");
        if (file.result == Arrival::differs) say(file.path.bytes + " is here already, and differs");
        if (file.error) say(fmt::format("{} was not copied: {}", file.path.bytes, *file.error));
        files_.push_back(std::move(file));
    }

    const Arguments& arguments_;
    Client client_;
    std::string user_;
    std::vector<Source> sources_;
    std::set<std::pair<JobId, std::string>> workspaces_;  // by batch and worker
    std::set<JobId> has_checkpoints_;
    std::string why_nothing_;
    std::vector<PulledFile> files_;
    bool has_missed_some_ = false;
};

}  // namespace

int pull_files(const Arguments& arguments) {
    return Pull(arguments).run();
}

}  // namespace berth::cli
