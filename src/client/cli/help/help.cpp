#include "client/cli/help/help.h"

namespace berth::cli {
namespace {

constexpr size_t page_width = 80;

using Rows = std::vector<std::pair<std::string, std::string>>;

// Breaks `text` between words. Its first line starts at column `indent`, and the others are indented to match.
std::string wrapped(std::string_view text, size_t indent) {
    Strings lines{""};
    for (const std::string& word : split(text, " ")) {
        if (!lines.back().empty() && indent + lines.back().size() + 1 + word.size() > page_width) lines.emplace_back();
        lines.back() += (lines.back().empty() ? "" : " ") + word;
    }
    return join(lines, "\n" + std::string(indent, ' '));
}

std::string two_columns(const Rows& rows) {
    size_t width = 0;
    for (const auto& [left, right] : rows) width = std::max(width, left.size());
    std::string text;
    for (const auto& [left, right] : rows) text += fmt::format("  {:{}}  {}\n", left, width, wrapped(right, width + 4));
    return text;
}

// The headings come in the order of their first flags.
std::string list_options(const std::vector<Option>& options) {
    std::vector<std::string_view> headings;
    std::map<std::string_view, Rows> rows;
    for (const Option& option : options) {
        if (option.help.empty()) continue;
        if (!rows.contains(option.heading)) headings.push_back(option.heading);
        rows[option.heading].emplace_back(spelling(option), option.help);
    }
    std::string text;
    for (const std::string_view heading : headings)
        text += fmt::format("\n{}:\n{}", heading, two_columns(rows[heading]));
    return text;
}

std::string list_commands(const Commands& commands, const std::string& prefix) {
    Rows rows;
    for (const Command& command : commands) {
        if (command.summary.empty() || !command.name.starts_with(prefix)) continue;
        if (const std::string name = command.name.substr(prefix.size()); !contains(name, ' '))
            rows.emplace_back(name, command.summary);
    }
    return two_columns(rows);
}

std::string list_by_purpose(Commands commands) {
    const Rows purposes{{"Most people need", "run submit ls logs why cancel gpus wait"},
                        {"Looking at jobs", "show results events top web"},
                        {"Changing jobs", "hold release edit retry requeue rerun keep rm approve reject"},
                        {"Files and ways into a job", "path pull diff exec forward"},
                        {"Machines and people", "server worker workers pools join-token token who usage doctor"}};
    std::string text;
    for (const auto& [heading, names] : purposes) {
        Commands group;
        for (const std::string& name : split(names, " ")) {
            group.push_back(*std::ranges::find(commands, name, &Command::name));
            std::erase_if(commands, [&](const Command& command) { return command.name == name; });
        }
        text += fmt::format("\n{}:\n{}", heading, list_commands(group, ""));
    }
    return text + "\nOther tools:\n" + list_commands(commands, "");
}

}  // namespace

std::string spelling(const Option& option) {
    return fmt::format("{}--{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                       option.value_name.empty() ? "" : " " + option.value_name);
}

std::string synopsis(const Command& command) {
    std::string operands = command.operands;
    if (const size_t at = operands.find("COMMAND"); at != std::string::npos && !command.options.empty())
        operands.insert(operands.rfind(' ', at) + 1, "-- ");
    return std::string(
        trim(fmt::format("berth {}{} {}", command.name, command.options.empty() ? "" : " [OPTIONS]", operands)));
}

std::string general_help(const Commands& commands) {
    return "berth queues commands on GPUs, packs them onto cards, and says why a job waits.\n\n"
           "Usage: berth COMMAND [OPTIONS]\n" +
           list_by_purpose(commands) +
           "\nExamples:\n"
           "  berth run --vram 10G -- python train.py\n"
           "  berth submit --gpus 0.25 --sweep lr=0.1,0.01 -- python train.py --lr {lr}\n"
           "  berth why 7\n\n"
           "`berth COMMAND --help` gives its flags, and `berth --version` the version.\n";
}

std::string help_for(const Command& command, const Commands& related) {
    std::string text = fmt::format("{}.\n\nUsage: {}\n", command.summary, synopsis(command));
    if (const std::string subcommands = list_commands(related, command.name + " "); !subcommands.empty())
        text += "\nCommands:\n" + subcommands;
    text += list_options(command.options);
    text += "\nExample:\n";
    for (const auto& line : split(command.example, "\n")) text += "  " + line + "\n";
    return text;
}

}  // namespace berth::cli
