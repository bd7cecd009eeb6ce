#include "client/cli/commands/call.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json_mapping.h"
#include "client/cli/commands/commands.h"
#include "client/terminal/terminal.h"
#include "os/fd.h"

namespace berth::cli {

// Numbers are text here, as on a command line.
struct CallRequest {
    std::string command;
    Strings operands;
    std::map<std::string, bool> switches;
    std::map<std::string, std::string> texts;
    std::map<std::string, Strings> lists;
    std::map<std::string, std::vector<Strings>> mappings;  // An entry is a key, and then its values.
    bool merges_streams = false;  // It is for a log, in which a job's own stderr must not pass for a failure.
};
BOOST_DESCRIBE_STRUCT(CallRequest, (), (command, operands, switches, texts, lists, mappings, merges_streams))

namespace {

constexpr const char* passed_on_keyword = "args";

const Option* find_option(const Command& command, const std::string& name) {
    const auto found = std::ranges::find(command.options, name, &Option::name);
    return found == command.options.end() ? nullptr : &*found;
}

const Option& option_for(const Command& command, std::string keyword, bool is_switch) {
    std::ranges::replace(keyword, '_', '-');
    const Option* option = find_option(command, keyword);
    if (option == nullptr) fail_unknown_flag(command, "--" + keyword);
    if (option->value_name.empty() != is_switch)
        fail(Fault::usage, "--{} takes {}", keyword,
             is_switch ? option->value_name + ", and not True or False" : "True or False");
    return *option;
}

std::string pair_from(const Option& option, const Strings& entry) {
    if (entry.empty()) fail(Fault::usage, "--{}: an entry has no key", option.name);
    if (contains(join(entry, ""), '\0')) fail(Fault::usage, "--{}: a value holds a NUL byte", option.name);
    const Strings values(entry.begin() + 1, entry.end());
    // A sweep's values may have commas and blanks of their own.
    const bool is_exact = option.name == "sweep" && !values.empty();
    return entry.front() + '=' + (is_exact ? join(values, std::string(1, '\0')) + '\0' : join(values, ","));
}

std::string job_list_from(const Strings& lines) {
    const auto broken = std::ranges::find_if(lines, [](const std::string& line) { return contains(trim(line), '\n'); });
    if (broken != lines.end()) fail(Fault::usage, "--stdin: a job is one line, but this has several: {:.200}", *broken);
    return join(lines, "\n") + '\n';
}

void take_list(Call& call, const std::string& keyword, const Strings& values) {
    if (keyword == passed_on_keyword && call.command.operands.ends_with("[-- ARGS...]")) {
        call.arguments.passed_on = values;
    } else if (keyword == "stdin") {
        call.arguments.options[option_for(call.command, keyword, true).name] = {"true"};
        call.input = job_list_from(values);
    } else if (const Option& option = option_for(call.command, keyword, false); !option.repeats || !values.empty()) {
        call.arguments.options[option.name] = option.repeats ? values : Strings{join(values, ",")};
    }
}

void give_as_input(const std::string& text) {
    if (dup2(os::file_in_memory(text).get(), STDIN_FILENO) < 0) fail_errno("pass on the job list");
}

}  // namespace

Call parse_call(std::string_view request) {
    const auto given = from_json<CallRequest>(request);
    const Commands group = group_of(given.command);
    if (group.empty()) fail(Fault::usage, "there is no command '{}'", given.command);
    Call call{*std::ranges::find(group, given.command, &Command::name), {.operands = given.operands}};
    call.merges_streams = given.merges_streams;
    auto& options = call.arguments.options;
    for (const auto& [keyword, is_on] : given.switches) {
        const std::string name = (is_on ? "" : "no-") + option_for(call.command, keyword, true).name;
        if (find_option(call.command, name) != nullptr) options[name] = {"true"};
    }
    for (const auto& [keyword, text] : given.texts) options[option_for(call.command, keyword, false).name] = {text};
    for (const auto& [keyword, values] : given.lists) take_list(call, keyword, values);
    for (const auto& [keyword, entries] : given.mappings) {
        const Option& option = option_for(call.command, keyword, false);
        for (const Strings& entry : entries) options[option.name].push_back(pair_from(option, entry));
    }
    check_operands(call.command, group, call.arguments.operands);
    return call;
}

int run_call(const Arguments& /*arguments*/) {
    const os::Fd failures(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    try {
        std::string request;
        while (os::read_some(STDIN_FILENO, request)) continue;
        const Call call = parse_call(request);
        if (call.input) give_as_input(*call.input);
        if (call.merges_streams && dup2(STDOUT_FILENO, STDERR_FILENO) < 0) fail_errno("merge the two streams");
        return call.command.run(call.arguments);
    } catch (const Error& error) {
        const std::map<std::string, std::string> failure{{"code", code_of(error.fault())}, {"message", error.what()}};
        print_to(failures.get(), to_json(failure) + '\n');
        return 1;
    }
}

}  // namespace berth::cli
