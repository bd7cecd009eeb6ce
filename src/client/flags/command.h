#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/ids.h"
#include "base/text.h"

namespace berth::cli {

struct Option {
    std::string name;        // without its dashes
    std::string value_name;  // empty for a switch
    std::string_view help;   // empty for one that only berth itself passes
    char letter = 0;
    std::string_view heading = "Options";  // that `--help` lists it under
    bool repeats = false;                  // MCP then takes a list for it.
};

struct Arguments {
    std::map<std::string, Strings> options;
    Strings operands;
    Strings passed_on;  // what follows --, for a command whose operands end with [-- ARGS...]

    bool has(const std::string& name) const { return options.contains(name); }
    std::optional<std::string> value(const std::string& name) const;  // the last one given
    Strings values(const std::string& name) const;

    // All the operands, read as ids. `last` is asked of the server.
    IdRanges ids() const;

    // A bad value is a usage error that names its flag.
    template <class Parser>
    auto parsed(const std::string& name, const Parser& parser) const -> std::optional<decltype(parser(""))> {
        const auto text = value(name);
        if (!text) return std::nullopt;
        try {
            return parser(*text);
        } catch (const Error& error) {
            if (error.fault() != Fault::usage) throw;
            fail(Fault::usage, "--{}: {}", name, error.what());
        }
    }

    std::optional<int64_t> integer(const std::string& name, int64_t least, int64_t most) const;
};

// Help, completions and the manual page all come from these.
struct Command {
    std::string name;      // "ls", or "workers set"
    std::string operands;  // "ID...": one or more; "[NAME]": optional; "COMMAND...": it ends the options
    std::string summary;   // empty for a command that only berth itself runs
    std::vector<Option> options;
    std::string example;
    int (*run)(const Arguments&) = nullptr;
    bool exits_like_its_job = false;  // so its own failures are 125
};

using Commands = std::vector<Command>;

Option json_option();

// Adds `more` to `options`, all under one heading.
void add_options(std::vector<Option>& options, std::string_view heading, std::vector<Option> more);

// `related` has the command's subcommands, which are suggested for a mistyped one.
Arguments parse_arguments(const Command& command, const Commands& related, const Strings& words);

// It throws if the command needs more of them, or takes fewer.
void check_operands(const Command& command, const Commands& related, const Strings& operands);
[[noreturn]] void fail_unknown_flag(const Command& command, const std::string& word);

}  // namespace berth::cli
