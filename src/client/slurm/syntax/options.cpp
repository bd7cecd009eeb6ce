#include "client/slurm/syntax/options.h"

#include <getopt.h>

#include "os/environment.h"

namespace berth::slurm {
namespace {

constexpr int code_of_first_without_letter = 256;
constexpr int largest_count = 1'000'000;

struct OptionSpec {
    std::string name;
    int code = 0;  // its letter, if it has one
    int argument = no_argument;
};

std::vector<OptionSpec> specs_in(OptionTable table) {
    std::vector<OptionSpec> specs;
    for (const std::string& word : split(table, " ")) {
        const Strings parts = split(word, ",=?");
        specs.push_back({parts[0],
                         parts.size() > 1 ? parts[1][0] : code_of_first_without_letter + static_cast<int>(specs.size()),
                         word.ends_with('=')   ? required_argument
                         : word.ends_with('?') ? optional_argument
                                               : no_argument});
    }
    return specs;
}

[[noreturn]] void fail_unrecognized(OptionTable table, const std::string& word) {
    const std::string flag = word.substr(0, word.find('='));
    Strings known;
    Strings longer;
    for (const std::string& name : names_in(table)) {
        if (known.emplace_back("--" + name).starts_with(flag)) longer.push_back(known.back());
    }
    if (contains(known, flag)) fail(Fault::usage, "option '{}' takes no value", flag);
    if (longer.size() > 1) fail(Fault::usage, "option '{}' is ambiguous: {}", flag, join(longer, ", "));
    fail(Fault::usage, "unrecognized option '{}'{}", flag, suggestion(flag, known));
}

}  // namespace

Strings names_in(OptionTable table) {
    Strings names;
    for (OptionSpec& spec : specs_in(table)) names.push_back(std::move(spec.name));
    return names;
}

Arguments parse_options(OptionTable table, const Strings& words, bool ends_at_operand) {
    const std::vector<OptionSpec> specs = specs_in(table);
    std::string letters = ends_at_operand ? "+:" : "-:";  // '-' gives operands in their place
    std::vector<option> options;
    for (const auto& [name, code, argument] : specs) {
        options.push_back({name.c_str(), argument, nullptr, code});
        if (code < code_of_first_without_letter)
            letters += static_cast<char>(code) + std::string(static_cast<size_t>(argument), ':');
    }
    options.push_back({});
    std::vector<RawText> texts{{"slurm"}};
    for (const std::string& word : words) texts.push_back({word});
    const auto argv = os::c_strings(texts);

    Arguments arguments;
    optind = 0;
    for (size_t at = 1;; at = static_cast<size_t>(optind)) {
        const int code =
            getopt_long(static_cast<int>(texts.size()), argv.data(), letters.c_str(), options.data(), nullptr);
        if (code == -1) break;
        const std::string& word = texts[at].bytes;
        if (code == ':') fail(Fault::usage, "option '{}' needs a value", word);
        if (code == 1) {
            arguments.operands.push_back(word);
            continue;
        }
        const auto spec = std::ranges::find(specs, code, &OptionSpec::code);
        if (spec == specs.end()) fail_unrecognized(table, word);
        arguments.options[spec->name].emplace_back(optarg == nullptr ? "" : optarg);
    }
    arguments.operands.insert(arguments.operands.end(), words.begin() + (optind - 1), words.end());
    return arguments;
}

Strings words_for(const Arguments& arguments, OptionTable table) {
    Strings words;
    for (const OptionSpec& spec : specs_in(table)) {
        const auto value = arguments.value(spec.name);
        if (value) words.push_back("--" + spec.name + (spec.argument == no_argument ? "" : "=" + *value));
    }
    return words;
}

void refuse_options(const Arguments& arguments, OptionTable table) {
    for (const std::string& name : names_in(table)) {
        if (arguments.has(name)) fail(Fault::refused, "berth cannot honour --{}", name);
    }
}

Strings list_of(const Arguments& arguments, const std::string& name) {
    return split(join(arguments.values(name), ","), ",");
}

std::optional<int> count_of(const Arguments& arguments, const std::string& name, int least) {
    const auto text = arguments.value(name);
    if (!text) return std::nullopt;
    const int64_t count = to_integer(*text).value_or(-1);
    if (count < least || count > largest_count)
        fail(Fault::refused, "Invalid numeric value \"{}\" for --{}.", *text, name);
    return static_cast<int>(count);
}

}  // namespace berth::slurm
