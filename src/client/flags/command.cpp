#include "client/flags/command.h"

#include <getopt.h>

#include "base/units.h"
#include "client/choice.h"
#include "os/environment.h"

namespace berth::cli {
namespace {

constexpr int first_long_code = 256;

}  // namespace

void fail_unknown_flag(const Command& command, const std::string& word) {
    Strings known;
    for (const Option& option : command.options) known.push_back("--" + option.name);
    const std::string flag = word.substr(0, word.find('='));
    if (contains(known, flag)) fail(Fault::usage, "{} takes no value", flag);
    const auto longer = std::ranges::find_if(known, [&](const std::string& each) { return each.starts_with(flag); });
    const std::string hint =
        longer != known.end() && flag.size() > 3 ? suggestion(*longer, known) : suggestion(flag, known);
    fail(Fault::usage, "`berth {}` has no flag {}{}", command.name, flag,
         hint.empty() ? fmt::format("; see `berth {} --help`", command.name) : hint);
}

void check_operands(const Command& command, const Commands& related, const Strings& operands) {
    const Strings names = split(command.operands, " ");
    const auto required = std::ranges::count_if(
        names, [](const std::string& name) { return name.find_first_of("[]") == std::string::npos; });
    if (std::ssize(operands) < required) {
        fail(Fault::usage, "`berth {}` needs {}, as in: {}", command.name, command.operands,
             split(command.example, "\n").front());
    }
    if (operands.size() > names.size() && command.operands.find("...") == std::string::npos) {
        Strings subcommands;
        for (const Command& other : related) {
            if (other.name.starts_with(command.name + " "))
                subcommands.push_back(other.name.substr(command.name.size() + 1));
        }
        const std::string& extra = operands[names.size()];
        const std::string hint = suggestion(extra, subcommands);
        fail(Fault::usage, "`berth {}` does not take '{}'{}", command.name, extra,
             hint.empty() ? fmt::format("; see `berth {} --help`", command.name) : hint);
    }
}

std::optional<std::string> Arguments::value(const std::string& name) const {
    return has(name) ? std::optional(options.at(name).back()) : std::nullopt;
}

Strings Arguments::values(const std::string& name) const {
    return has(name) ? options.at(name) : Strings();
}

IdRanges Arguments::ids() const {
    return resolve_ids(join(operands, ","));
}

std::optional<int64_t> Arguments::integer(const std::string& name, int64_t least, int64_t most) const {
    return parsed(name, [&](std::string_view text) { return parse_integer(text, least, most); });
}

Option json_option() {
    return {"json", "", "Print JSON"};
}

void add_options(std::vector<Option>& options, std::string_view heading, std::vector<Option> more) {
    for (Option& option : more) options.emplace_back(std::move(option)).heading = heading;
}

Arguments parse_arguments(const Command& command, const Commands& related, const Strings& words) {
    // The options end where COMMAND begins.
    const size_t place_of_command = command.operands.find("COMMAND");
    const ptrdiff_t operands_among_options =
        place_of_command == std::string::npos ? -1
                                              : std::ranges::count(command.operands.substr(0, place_of_command), ' ');
    std::string letters = "-:h";  // '-' gives operands in their place
    std::vector<option> table{{"help", no_argument, nullptr, 'h'}};
    table.reserve(command.options.size() + 2);
    for (const Option& each : command.options) {
        const int code = each.letter != 0 ? each.letter : first_long_code + static_cast<int>(table.size());
        table.push_back({each.name.c_str(), each.value_name.empty() ? no_argument : required_argument, nullptr, code});
        if (each.letter != 0) letters += std::string(1, each.letter) + (each.value_name.empty() ? "" : ":");
    }
    table.push_back({});
    std::vector<RawText> texts{{"berth"}};
    for (const auto& word : words) texts.push_back({word});
    const auto argv = os::c_strings(texts);

    Arguments arguments;
    optind = 0;
    for (size_t at = 1;; at = static_cast<size_t>(optind)) {
        const int code =
            getopt_long(static_cast<int>(texts.size()), argv.data(), letters.c_str(), table.data(), nullptr);
        if (code == -1) break;
        const std::string& word = texts[at].bytes;
        if (code == ':') fail(Fault::usage, "{} needs a value; see `berth {} --help`", word, command.name);
        if (code == 1 && std::ssize(arguments.operands) == operands_among_options) {
            --optind;
            break;
        }
        if (code == 1) {
            arguments.operands.push_back(word);
            continue;
        }
        const auto entry = std::ranges::find(table, code, &option::val);
        // An abbreviation would stop working when a flag is added.
        if (entry == table.end() || (word.starts_with("--") && word.substr(2, word.find('=') - 2) != entry->name)) {
            fail_unknown_flag(command, word);
        }
        arguments.options[entry->name].emplace_back(optarg == nullptr ? "true" : optarg);
    }
    Strings& rest = command.operands.ends_with("[-- ARGS...]") ? arguments.passed_on : arguments.operands;
    rest.insert(rest.end(), words.begin() + (optind - 1), words.end());
    if (!arguments.has("help")) check_operands(command, related, arguments.operands);
    return arguments;
}

}  // namespace berth::cli
