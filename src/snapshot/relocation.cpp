#include "snapshot/relocation.h"

#include "base/shell_syntax.h"
#include "snapshot/python_environment.h"
#include "snapshot/workspace.h"

namespace berth::snapshot {

namespace {

constexpr std::string_view separators = " \t\n'\"=:,;&|<>()[]`@";

// The set-up is to make its own there, or has made it, with an interpreter that is a link to elsewhere.
bool is_in_environment(const Workspace& workspace, std::string_view rest) {
    for (os::Path part = rest; part.has_relative_path(); part = part.parent_path()) {
        if (is_python_environment(workspace.snapshot.top.bytes + part.native()) ||
            is_python_environment(workspace.path.bytes + part.native()))
            return true;
    }
    return false;
}

// What was left out is reached through a link, and is better named by its real path.
bool is_frozen(const Workspace& workspace, std::string_view rest) {
    if (workspace.has_setup && is_in_environment(workspace, rest)) return true;
    std::error_code error;
    const std::string top = std::filesystem::canonical(workspace.path.bytes, error).native() + '/';
    const os::Path found = std::filesystem::canonical(workspace.path.bytes + std::string(rest), error);
    return !error && (found.native() + '/').starts_with(top);
}

// `rest` follows the top. A name may hold blanks, so the whole of it is tried before the part up to a separator.
bool begins_with_frozen_path(const Workspace& workspace, std::string_view rest) {
    const std::string_view word = rest.substr(0, rest.find_first_of(separators));
    if (!word.empty() && !word.starts_with('/')) return false;
    // Only the job's shell or program knows what a variable or a pattern stands for, so its folder decides.
    const size_t open_end = word.find_first_of("$*?{");
    if (open_end != std::string_view::npos) return is_frozen(workspace, word.substr(0, word.rfind('/', open_end)));
    return is_frozen(workspace, word) || is_frozen(workspace, rest.substr(0, rest.find_first_of("'\":")));
}

// The path as it must be written at a place in a shell line.
std::string quoted_within(Quoting quoting, const std::string& path) {
    const std::string quote = quoting == Quoting::single_quotes ? "'" : quoting == Quoting::double_quotes ? "\"" : "";
    const std::string word = shell_quote(path);
    return word == path ? path : quote + word + quote;
}

}  // namespace

std::optional<std::string> path_within(const Snapshot& snapshot, const os::Path& path) {
    for (const RawText& top : {snapshot.top, snapshot.real_top}) {
        if ((path.native() + '/').starts_with(top.bytes + '/')) return path.native().substr(top.bytes.size());
    }
    return std::nullopt;
}

std::optional<Snapshot> starting_in(Snapshot snapshot, const os::Path& directory) {
    const auto inside = path_within(snapshot, directory);
    if (!inside) return std::nullopt;
    snapshot.start = {os::Path(*inside).relative_path()};
    return snapshot;
}

std::string relocate(const Workspace& workspace, std::string_view text, const std::optional<std::string>& shells_home) {
    Strings tops{workspace.snapshot.top.bytes, workspace.snapshot.real_top.bytes};
    if (shells_home && tops[0].starts_with(*shells_home + '/')) {
        for (const char* home : {"~", "$HOME", "${HOME}"}) tops.push_back(home + tops[0].substr(shells_home->size()));
    }
    const std::vector<Quoting> quoting = shells_home ? quoting_in(text) : std::vector<Quoting>();
    std::string result;
    for (size_t at = 0; at < text.size();) {
        const auto names_frozen_path = [&](const std::string& top) {
            return text.substr(at).starts_with(top) && begins_with_frozen_path(workspace, text.substr(at + top.size()));
        };
        const bool begins_a_word = at == 0 || contains(separators, text[at - 1]);
        const auto top = begins_a_word ? std::ranges::find_if(tops, names_frozen_path) : tops.end();
        if (top == tops.end()) {
            result += text[at++];
        } else {
            result += shells_home ? quoted_within(quoting[at], workspace.path.bytes) : workspace.path.bytes;
            at += top->size();
        }
    }
    return result;
}

std::string python_path_in(const Workspace& workspace, std::string_view python_path) {
    return Layout(workspace.path.bytes).python().native() + (python_path.empty() ? "" : ":") +
           relocate(workspace, python_path);
}

bool changes_to_checkout(const Snapshot& snapshot, std::string_view script) {
    const Strings words = split(script, " \t\n;&|()'\"");
    return std::ranges::adjacent_find(words, [&](const std::string& command, const std::string& argument) {
               return (command == "cd" || command == "pushd") && path_within(snapshot, argument);
           }) != words.end();
}

}  // namespace berth::snapshot
