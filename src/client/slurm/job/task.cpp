#include "client/slurm/job/task.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "api/variables.h"
#include "base/json_mapping.h"
#include "client/slurm/job/allocation.h"
#include "client/slurm/job/job_directory.h"
#include "model/card_mask.h"
#include "os/processes.h"
#include "os/spawn.h"

namespace berth::slurm {
namespace {

void replace_directory(std::string& text, const std::string& from, const std::string& to) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos;) {
        const char next = text[at + from.size()];
        const bool is_whole =
            std::isalnum(static_cast<unsigned char>(next)) == 0 && next != '.' && next != '-' && next != '_';
        if (is_whole) text.replace(at, from.size(), to);
        at += is_whole ? to.size() : from.size();
    }
}

Task with_own_directories(Task task, const os::Environment& on_its_node) {
    for (const auto& [name, on_first] : os::environment_from(task.first_nodes_directories)) {
        const std::string own = os::lookup(on_its_node, name).value_or(on_first);
        replace_directory(task.directory.bytes, on_first, own);
        for (auto* texts : {&task.argv, &task.set}) {
            for (RawText& text : *texts) replace_directory(text.bytes, on_first, own);
        }
    }
    return task;
}

os::Environment environment_of(const Task& task, const os::Environment& on_its_node) {
    os::Environment environment = os::environment_from(task.set);
    environment.insert(on_its_node.begin(), on_its_node.end());
    for (const std::string& name : task.unset) environment.erase(name);
    put_commands_on_path(environment, on_its_node);
    const Strings all = cards_in(on_its_node);
    Strings own;
    for (const int position : task.cards) own.push_back(all.at(static_cast<size_t>(position)));
    environment[mask_name_in(on_its_node)] = join(own, ",");
    if (const Strings named = split(os::lookup(on_its_node, "NVIDIA_VISIBLE_DEVICES").value_or(""), ",");
        !all.empty() && named.size() == all.size()) {
        Strings own_names;
        for (const int position : task.cards) own_names.push_back(named.at(static_cast<size_t>(position)));
        environment["NVIDIA_VISIBLE_DEVICES"] = own.empty() ? "void" : join(own_names, ",");
    }
    for (const char* name : renderer_variables) {
        if (!contains(task.cards, 0) && api::is_defaulted(environment, name)) environment.erase(name);
    }
    if (!all.empty()) environment["SLURM_JOB_GPUS"] = join(all, ",");
    if (!own.empty()) environment["SLURM_STEP_GPUS"] = join(own, ",");
    return environment;
}

}  // namespace

TaskProcess::TaskProcess(const Task& given, const os::Environment& on_its_node, const std::array<int, 3>& streams,
                         bool has_own_session)
    : has_own_session_(has_own_session) {
    const Task task = with_own_directories(given, on_its_node);
    const os::Environment environment = environment_of(task, on_its_node);
    Strings argv;
    for (const RawText& word : task.argv) argv.push_back(word.bytes);
    std::string action = "enter " + task.directory.bytes;
    int error = chdir(task.directory.bytes.c_str()) == 0 ? 0 : errno;
    if (error == 0) {
        action = "run " + argv.at(0);
        const os::Path program =
            os::find_program(argv[0], os::lookup(environment, "PATH").value_or("")).value_or("./" + argv[0]);
        error = os::spawn(pid_, program.c_str(), argv, environment, {streams.begin(), streams.end()}, has_own_session);
    }
    if (error == 0) return;
    os::write_all(streams[2], printable(fmt::format("srun: error: cannot {}: {}", action, errno_text(error))) + '\n');
    pid_ = 0;
    end_ = {.exit_code = error};
}

void TaskProcess::signal(int number) {
    has_had_sigterm_ = has_had_sigterm_ || number == SIGTERM;
    if (pid_ > 0) kill(has_own_session_ ? -pid_ : pid_, number);
}

std::optional<TaskEnd> TaskProcess::poll(bool is_being_stopped) {
    if (int status = 0; !end_ && waitpid(pid_, &status, WNOHANG) > 0)
        end_ = {.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0, .exit_code = os::exit_code_from(status)};
    if (!end_) return std::nullopt;
    const bool may_be_saving = is_being_stopped || has_had_sigterm_ || end_->signal == SIGTERM;
    if (pid_ > 0 && may_be_saving && has_own_session_ && kill(-pid_, 0) == 0) return std::nullopt;
    pid_ = 0;
    return end_;
}

}  // namespace berth::slurm

BERTH_JSON(berth::slurm::Task);
