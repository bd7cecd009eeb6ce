#include "client/submit.h"

#include "snapshot/contents.h"
#include "snapshot/named_files.h"
#include "terminal/terminal.h"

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
    std::vector<std::vector<RawText>> commands;
    if (submission.lines) {
        const std::string start = submission.lines->bytes.substr(0, 64 * kibibyte);
        for (std::string& line : split(start, "\r\n")) commands.push_back({{std::move(line)}});
    }
    int64_t jobs = submission.lines ? 0 : submission.count.value_or(1);
    for (const SweepAxis& axis : submission.sweep) jobs = scale(jobs, std::ssize(axis.values), 1);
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
    return warnings;
}

const char* flag_unknown_to_first_release(const api::Submission& submission) {
    if (!submission.after_each.empty()) return "--after-each";
    if (!submission.begin.empty()) return "--begin";
    if (submission.output) return "--output";
    if (submission.on_end) return "--on-end";
    if (submission.on_fail) return "--on-fail";
    return submission.max_failures ? "--max-failures" : nullptr;
}

std::string with_warnings(std::string answer, const Strings& warnings) {
    if (warnings.empty()) return answer;
    auto submitted = from_json<api::Submitted>(answer);
    submitted.warnings.insert(submitted.warnings.begin(), warnings.begin(), warnings.end());
    return to_json(submitted);
}

}  // namespace

snapshot::FrozenCode freeze(Client& client, const os::Path& directory) {
    const Bytes file_limit = client.require(Ability::snapshot).snapshot_file_limit_bytes;
    return {directory, file_limit, Home::for_client().shared};
}

std::string submit_to(Client& client, api::Submission submission, const std::function<void(bool)>& on_freezing) {
    if (submission.worker_env) client.require(Ability::worker_env);
    if (submission.resources.contains("nodes")) client.require(Ability::nodes);
    if (const char* flag = flag_unknown_to_first_release(submission)) client.require(Ability::results, flag);
    if (!submission.snapshot) {
        submission.can_snapshot = !submission.no_snapshot;
        // On a machine with its own environment, the files of those names are most likely its own too.
        if (!submission.worker_env) submission.context.named_files = fingerprints_for(submission);
        try {
            return client.post("/v1/jobs", to_compact_json(submission));
        } catch (const Error& error) {
            if (error.fault() != Fault::snapshot_wanted) throw;
        }
        submission.context.named_files.clear();
    }
    if (!submission.after.empty() || !submission.after_any.empty())
        confirm("it gets a workspace of its own, so it will not see what earlier jobs write in theirs");
    for (int freezes = 1;; ++freezes) {
        try {
            on_freezing(true);
            const snapshot::FrozenCode code = freeze(client, submission.cwd.bytes);
            if (!submission.dry_run) send_snapshot(client, code);
            on_freezing(false);
            submission.snapshot = code.snapshot();
            return with_warnings(client.post("/v1/jobs", to_compact_json(submission)), warnings_on(submission, code));
        } catch (const snapshot::FileChanged&) {
            if (freezes == most_freezes) throw;
        } catch (const Error& error) {
            // A server that has restarted does not know what was sent just before.
            if (error.fault() != Fault::snapshot_missing || freezes == most_freezes) throw;
        }
    }
}

}  // namespace berth
