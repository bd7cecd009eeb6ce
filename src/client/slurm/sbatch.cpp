#include <fcntl.h>
#include <unistd.h>

#include "api/variables.h"
#include "client/flags/submission.h"
#include "client/follow.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/batch_job.h"
#include "client/slurm/job/job_directory.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/job_flags.h"
#include "client/slurm/syntax/export_list.h"
#include "client/slurm/syntax/job_options.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/script.h"
#include "client/submit.h"
#include "client/terminal/terminal.h"
#include "model/card_mask.h"
#include "os/files.h"

namespace berth::slurm {
namespace {

struct BatchScript {
    std::string text;
    std::string path;  // "(null)" if it has none, as squeue shows it
    std::string default_name;
};

BatchScript script_from(const Arguments& given) {
    if (const auto line = given.value("wrap")) {
        if (!given.operands.empty()) fail(Fault::refused, "Script arguments not permitted with --wrap option");
        return {fmt::format("#!/bin/sh\n: made by sbatch --wrap\n{}\n", *line), "(null)", "wrap"};
    }
    BatchScript script{"", "(null)", "sbatch"};
    os::Fd file = os::copy_of(STDIN_FILENO);
    if (!given.operands.empty()) {
        const os::Path path = given.operands[0];
        script = {"", std::filesystem::absolute(path).lexically_normal(), path.filename()};
        file = os::open_file(path, O_RDONLY);
        if (!file) fail(Fault::refused, "Unable to open file {}: {}", path.string(), errno_text(errno));
    }
    while (script.text.size() <= largest_script && os::read_some(file.get(), script.text)) continue;
    return script;
}

void warn_of_layout(const Arguments& options, Strings& warnings) {
    const Layout layout = layout_of(options);
    if (layout.nodes < nodes_of(options))
        warnings.push_back(
            fmt::format("it has fewer tasks than nodes, so it gets only {}", counted(layout.nodes, "node")));
    if (options.parsed("gpus", parse_cards).value_or(Cards{}).count % layout.nodes != 0)
        warnings.push_back(
            fmt::format("every node gets the same, so it has {} GPUs in all", layout.cards.count * layout.nodes));
}

// Without ALL, the job starts from the user's login environment, as under Slurm.
void apply_export(const Arguments& options, Arguments& flags, SlurmScript& shipped) {
    const auto given = options.value("export");
    if (!given) return;
    ExportList list = parse_export_list(*given, os::own_environment());
    if (!list.has_all) {
        flags.options["worker-env"] = {"true"};
        list.named["SLURM_EXPORT_ENV"] = *given;
        list.named.merge(parse_export_list("BERTH_HOME,XDG_STATE_HOME", os::own_environment()).named);
    }
    api::remove_own_variables(list.named);
    list.named.erase(mask_variable);
    shipped.environment = os::entries_of(list.named);
}

api::Submission submission_for(const Arguments& options, const Arguments& flags, const SlurmScript& shipped) {
    api::Submission submission = cli::submission_from(flags);
    if (submission.cwd_missing) fail(Fault::refused, "--chdir: there is no directory {}", submission.cwd.bytes);
    os::Environment environment = os::environment_from(submission.context.environment);
    take_commands_off_path(environment, os::own_environment());
    submission.context.environment = os::entries_of(environment);
    submission.context.slurm = shipped;
    // Slurm would bind each task to that many CPUs.
    submission.context.threads = count_of(options, "cpus-per-task");
    submission.refuse_unschedulable = true;
    submission.dry_run = options.has("test-only");
    submission.via = "sbatch";
    submission.no_requeue = options.has("no-requeue");
    return submission;
}

api::Submitted send(Client& client, const api::Submission& submission) try {
    return from_json<api::Submitted>(submit_to(client, submission));
} catch (const Error& error) {
    fail(Fault::refused, "Batch job submission failed: {}{}",
         error.fault() == Fault::unschedulable ? "Requested node configuration is not available; " : "", error.what());
}

// The highest exit code, where a job that did not end by itself counts as 1.
int await_end(Client& client, IdRange ids) {
    client.be_patient();
    if (await_jobs(client, {ids}, {50s}, [](const api::Progress&) {}).unsuccessful == 0) return 0;
    int highest = 1;
    client.each_job_matching({{"ids", format_ids({ids})}, {"state", "failed"}}, [&](const api::JobView& job) {
        if (job.end_reason == EndReason::exit) highest = std::max(highest, job.exit_code.value_or(1));
    });
    return highest;
}

}  // namespace

int sbatch(const Strings& words) {
    const Arguments given = parse_sbatch_options(words);
    BatchScript script = script_from(given);
    auto [options, own_flags, warnings] = read_directives(script.text);
    override_options(options, sbatch_options_in_environment());
    override_options(options, given);
    options.options.try_emplace("job-name", Strings{script.default_name});
    Strings without_effect = check_options(options);
    warn_of_layout(options, warnings);

    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    Arguments flags = job_flags(client, options, own_flags, without_effect);
    if (const auto directory = options.value("chdir")) flags.options["cwd"] = {*directory};
    flags.operands = batch_job_command(options, script.path);
    SlurmScript shipped = script_for(flags, server);
    shipped.script = {std::move(script.text)};
    for (size_t i = 1; i < given.operands.size(); ++i) shipped.arguments.push_back({given.operands[i]});
    apply_export(options, flags, shipped);

    std::ranges::move(warning_on(without_effect), std::inserter(warnings, warnings.begin()));
    api::Submission submission = submission_for(options, flags, shipped);
    if (!is_terminal(STDERR_FILENO)) submission.unseen_warnings = warnings;
    const api::Submitted submitted = send(client, submission);
    std::ranges::copy(submitted.warnings, std::back_inserter(warnings));
    if (submitted.first_id) {
        tell_warnings("sbatch", warnings);
    } else {
        for (const std::string& warning : warnings) complain("sbatch", "warning", warning);
        complain("sbatch", code_of(submitted.why.verdict), submitted.why.summary);
        return submitted.why.verdict == Verdict::unschedulable ? 1 : 0;
    }
    if (!options.has("quiet"))
        print(fmt::format("{}{}\n", options.has("parsable") ? "" : "Submitted batch job ",
                          server.slurm_ids.to_slurm(submitted.last_id.value())));
    return options.has("wait") ? await_end(client, {*submitted.first_id, submitted.last_id.value()}) : 0;
}

}  // namespace berth::slurm
