#include "cli/help.h"

namespace berth::cli {
namespace {

std::string two_columns(const std::vector<std::pair<std::string, std::string>>& rows) {
    size_t width = 0;
    for (const auto& [left, right] : rows) width = std::max(width, left.size());
    std::string text;
    for (const auto& [left, right] : rows) text += fmt::format("  {:{}}  {}\n", left, width, right);
    return text;
}

std::string list_commands(const std::string& prefix) {
    std::vector<std::pair<std::string, std::string>> rows;
    for (const Command& command : all_commands()) {
        if (command.summary.empty() || !command.name.starts_with(prefix)) continue;
        if (const std::string name = command.name.substr(prefix.size()); !contains(name, ' '))
            rows.emplace_back(name, command.summary);
    }
    return two_columns(rows);
}

}  // namespace

std::string spelling(const Option& option) {
    return fmt::format("{}--{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                       option.value_name.empty() ? "" : " " + option.value_name);
}

std::string synopsis(const Command& command) {
    const bool takes_command = command.operands.find("COMMAND") != std::string::npos;
    return std::string(trim(fmt::format("berth {}{}{} {}", command.name, command.options.empty() ? "" : " [OPTIONS]",
                                        takes_command ? " --" : "", command.operands)));
}

std::string general_help() {
    return "berth queues commands on GPUs, packs them onto cards, and says why a job waits.\n\n"
           "Usage: berth COMMAND [OPTIONS]\n\nCommands:\n" +
           list_commands("") +
           "\nExamples:\n"
           "  berth run --vram 10G -- python train.py\n"
           "  berth submit --gpus 0.25 --sweep lr=0.1,0.01 -- python train.py --lr {lr}\n"
           "  berth why 7\n\n"
           "`berth COMMAND --help` gives its flags, and `berth --version` the version.\n";
}

std::string help_for(const Command& command) {
    std::string text = fmt::format("{}.\n\nUsage: {}\n", command.summary, synopsis(command));
    if (const std::string subcommands = list_commands(command.name + " "); !subcommands.empty())
        text += "\nCommands:\n" + subcommands;
    std::vector<std::pair<std::string, std::string>> rows;
    for (const Option& option : command.options) {
        if (!option.help.empty()) rows.emplace_back(spelling(option), option.help);
    }
    if (!rows.empty()) text += "\nOptions:\n" + two_columns(rows);
    text += "\nExample:\n";
    for (const auto& line : split(command.example, "\n")) text += "  " + line + "\n";
    return text;
}

}  // namespace berth::cli
