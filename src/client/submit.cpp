#include "client/submit.h"

#include "client/needed_pythons.h"
#include "client/terminal/terminal.h"
#include "os/files.h"
#include "snapshot/contents.h"
#include "snapshot/named_files.h"
#include "snapshot/relocation.h"
#include "snapshot/repository.h"

namespace berth {

namespace {

constexpr int most_freezes = 4;
constexpr Bytes worth_a_word = 20 * mebibyte;
constexpr int64_t most_commands_read = 200;

void send_snapshot(Client& client, const snapshot::FrozenCode& code) {
    Bytes sent = 0;
    client.converse({.method = "POST", .path = "/v1/snapshots/" + code.snapshot().digest}, [&](transfer::Wire& wire) {
        snapshot::serve_contents(wire, [&](const std::string& digest) {
            std::string compressed = snapshot::compress(code.content(digest));
            if (const Bytes before = std::exchange(sent, sent + std::ssize(compressed));
                before < worth_a_word && sent >= worth_a_word)
                confirm("sending the snapshot; the next one sends only what has changed");
            return compressed;
        });
        wire.await_confirmation();
    });
}

snapshot::Fingerprints fingerprints_for(const api::Submission& submission) {
    // The script of sbatch travels with the job, so an edit does not reach that.
    if (submission.context.slurm) return {};
    std::vector<std::vector<RawText>> commands;
    if (submission.lines) {
        const std::string start = submission.lines->bytes.substr(0, 64 * kibibyte);
        for (std::string& line : split(start, "\r\n")) commands.push_back({{std::move(line)}});
    }
    const int64_t jobs = submission.lines ? 0 : scale(submission.count.value_or(1), size_of(submission.sweep), 1);
    for (int64_t index = 0; index < std::min(jobs, most_commands_read); ++index) {
        for (RawText& word : commands.emplace_back(submission.command))
            word.bytes = fill_template(word.bytes, submission.sweep, index);
    }
    snapshot::Fingerprints fingerprints;
    for (size_t i = 0; i < commands.size() && std::cmp_less(i, most_commands_read); ++i)
        snapshot::add_fingerprints(fingerprints, commands[i], submission.cwd.bytes);
    return fingerprints;
}

Strings warnings_on(const api::Submission& submission, const snapshot::FrozenCode& code) {
    Strings warnings = code.warnings();
    for (const auto& [name, fingerprint] : fingerprints_for(submission)) {
        const bool is_code = contains(std::array{".py", ".sh", ".yaml", ".yml", ".toml"}, os::Path(name).extension());
        if (is_code && !code.has(os::Path(submission.cwd.bytes) / name))
            warnings.push_back(name + " is not frozen, since it is ignored or outside the checkout");
    }
    if (submission.context.slurm &&
        snapshot::changes_to_checkout(code.snapshot(), submission.context.slurm->script.bytes))
        warnings.emplace_back(
            "the script changes to the checkout by its absolute path, where the code is not frozen; write "
            "$SLURM_SUBMIT_DIR");
    // Poetry finds an environment outside the project by the project's path, so in a workspace it makes an empty one.
    const auto runs_poetry = [](const RawText& word) {
        return word.bytes == "poetry" || word.bytes.starts_with("poetry run");
    };
    if (std::ranges::any_of(submission.command, runs_poetry) && !submission.brings_environment() &&
        os::variable("VIRTUAL_ENV").empty() && !os::exists(submission.cwd.bytes + "/.venv"))
        warnings.emplace_back(
            "poetry will not find this project's environment from the frozen copy; activate that before you submit");
    return warnings;
}

// Hydra names its output folder after the second in which it starts.
std::optional<std::string> warning_on_hydra(const api::Submission& submission) {
    const bool is_batch =
        submission.count > 1 || !submission.sweep.empty() || submission.lines || !submission.after_each.empty();
    if (!is_batch) return std::nullopt;
    std::string text = submission.lines.value_or(RawText{}).bytes.substr(0, 64 * kibibyte);
    for (const RawText& word : submission.command) text += ' ' + word.bytes;
    if (text.find("hydra.run.dir") != std::string::npos || text.find("hydra.sweep.dir") != std::string::npos) return {};
    for (const auto& [name, fingerprint] : fingerprints_for(submission)) {
        const os::Path script = os::Path(submission.cwd.bytes) / name;
        if (name.ends_with(".py") && os::read_part(script, 0, mebibyte).find("hydra.main") != std::string::npos)
            return name +
                   " uses Hydra, whose jobs share outputs/DATE/TIME if they start in the same second; unless "
                   "its config gives each a folder, add 'hydra.run.dir=outputs/${oc.env:BERTH_JOB_ID}'";
    }
    return std::nullopt;
}

std::optional<std::string> warning_on_inherited_code(Client& client, const api::Submission& submission) {
    if (submission.after_each.empty() || submission.snapshot || submission.no_snapshot) return std::nullopt;
    return warning_on_frozen_code(client, parse_ids(submission.after_each).front().first);
}

// A server that would pass over what it does not know lacks this route, so a submit need not ask for the revision
// first.
std::string post_submission(Client& client, const std::string& request) try {
    return client.post("/v1/submissions", request);
} catch (const Error& error) {
    if (error.fault() == Fault::no_such_route) client.require_own_revision();
    throw;
}

std::string post_with_warnings(Client& client, api::Submission& submission, const Strings& warnings) {
    const auto unseen = submission.unseen_warnings;
    if (unseen) std::ranges::copy(warnings, std::back_inserter(*submission.unseen_warnings));
    const std::string request = to_compact_json(submission);
    submission.unseen_warnings = unseen;
    std::string answer = post_submission(client, request);
    if (warnings.empty()) return answer;
    auto submitted = from_json<api::Submitted>(answer);
    submitted.warnings.insert(submitted.warnings.begin(), warnings.begin(), warnings.end());
    return to_json(submitted);
}

std::string send_submission(Client& client, api::Submission& submission, const Strings& warnings,
                            const std::function<void(bool)>& on_freezing) {
    if (!submission.snapshot) {
        submission.can_snapshot = !submission.no_snapshot;
        // On a machine with its own environment, the files of those names are most likely its own too.
        if (!submission.worker_env) submission.context.named_files = fingerprints_for(submission);
        try {
            return post_with_warnings(client, submission, warnings);
        } catch (const Error& error) {
            if (error.fault() != Fault::snapshot_wanted) throw;
        }
        submission.context.named_files.clear();
    }
    client.require_own_revision();
    return send_with_code(client, submission.cwd.bytes, submission.dry_run, on_freezing, [&](const auto& code) {
        submission.snapshot = code.snapshot();
        Strings all = warnings;
        std::ranges::move(warnings_on(submission, code), std::back_inserter(all));
        return post_with_warnings(client, submission, all);
    });
}

}  // namespace

std::string send_with_code(Client& client, const os::Path& directory, bool is_dry_run,
                           const std::function<void(bool)>& on_freezing,
                           const std::function<std::string(const snapshot::FrozenCode&)>& send) {
    for (int freezes = 1;; ++freezes) {
        try {
            on_freezing(true);
            const snapshot::FrozenCode code = freeze(client, directory);
            if (!is_dry_run) send_snapshot(client, code);
            on_freezing(false);
            return send(code);
        } catch (const snapshot::FileChanged&) {
            if (freezes == most_freezes) throw;
        } catch (const Error& error) {
            // A server that has restarted does not know what was sent just before.
            if (error.fault() != Fault::snapshot_missing || freezes == most_freezes) throw;
        }
    }
}

std::optional<std::string> warning_on_frozen_code(Client& client, JobId id) try {
    const auto job = client.get<api::JobView>(job_path(id), {{"estimates", "false"}});
    if (!job.snapshot) return std::nullopt;
    const snapshot::Tree frozen = frozen_tree_of(client, job);
    const snapshot::Tree live = freeze(client, job.checkout.value().bytes).tree();
    const auto differences = differences_between(frozen, live);
    if (differences.empty()) return std::nullopt;
    return fmt::format(
        "these jobs run the frozen code of job {}, from which your checkout differs in {}{}; add "
        "--snapshot to run it as it is now",
        job.id, differences.begin()->first,
        differences.size() > 1 ? fmt::format(" and {} more", differences.size() - 1) : "");
} catch (const Error&) {
    return std::nullopt;  // The request itself says what is wrong with a job, and the checkout may be on another
                          // machine.
}

snapshot::FrozenCode freeze(Client& client, const os::Path& directory) {
    const Bytes file_limit = client.status().snapshot_file_limit_bytes;
    return {directory, file_limit, Home::for_client().shared};
}

snapshot::Tree frozen_tree_of(Client& client, const api::JobView& job) {
    snapshot::Tree tree;
    client.converse({.path = job_path(job.id, "/snapshot")}, [&](transfer::Wire& wire) {
        snapshot::Receiver receiver(wire, nullptr);
        tree = receiver.read_tree(job.snapshot.value_or(""));
        receiver.finish();
    });
    std::erase_if(tree, [](const snapshot::Node& node) { return contains(os::Path(node.path), snapshot::git_folder); });
    return tree;
}

std::string submit_to(Client& client, api::Submission submission, const std::function<void(bool)>& on_freezing) {
    Strings warnings;
    for (const auto& warning : {warning_on_hydra(submission), warning_on_inherited_code(client, submission)}) {
        if (warning) warnings.push_back(*warning);
    }
    submission.context.needed_pythons = pythons_needed_by(submission);
    return send_submission(client, submission, warnings, on_freezing);
}

}  // namespace berth
