#include "snapshot/named_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <set>

#include "os/files.h"

namespace berth::snapshot {

namespace {

constexpr Bytes largest_file_read = mebibyte;
constexpr size_t most_names_tried = 256;

// Jobs write to these, which is no news.
bool is_output(std::string_view name) {
    return name.ends_with(".log") || name.ends_with(".out") || name.ends_with(".err");
}

// An argument may be a name, hold one after `=`, or be a line for a shell.
std::set<std::string> possible_names_in(const std::vector<RawText>& command) {
    std::set<std::string> names;
    std::string before;
    for (const RawText& argument : command) {
        if (argument.bytes.find('>') == std::string::npos) names.insert(argument.bytes);
        for (std::string& word : split(argument.bytes, " \t\n'\"=,;&|()<")) {
            if (names.size() >= most_names_tried) return names;
            std::string name = word.substr(0, word.find('>'));
            if (before == "-m") {
                std::ranges::replace(name, '.', '/');
                name += ".py";
            }
            if (!before.ends_with('>') && before != "tee") names.insert(std::move(name));
            before = std::move(word);
        }
    }
    return names;
}

// Empty if it is not the user's code. A program elsewhere, such as /usr/bin/python3, differs from machine to machine.
std::string fingerprint_of(const std::string& name, const os::Path& directory) {
    const os::Path path = directory / name;
    struct stat status{};
    if (is_output(name) || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
    const bool is_near = path.native().starts_with(directory.native());
    if (status.st_size > largest_file_read) return is_near ? fmt::format("{}@{}", status.st_size, status.st_mtime) : "";
    if (!is_near && contains(os::read_part(path, 0, 16), '\0')) return "";
    return fmt::format("{:x}", std::hash<std::string>()(os::read_part(path, 0, status.st_size)));
}

}  // namespace

void add_fingerprints(Fingerprints& known, const std::vector<RawText>& command, const os::Path& directory) {
    for (const std::string& name : possible_names_in(command)) {
        if (known.size() == most_named_files || known.contains(name)) continue;
        if (std::string fingerprint = fingerprint_of(name, directory); !fingerprint.empty())
            known.emplace(name, std::move(fingerprint));
    }
}

Strings changed_files(const Fingerprints& known, const std::vector<RawText>& command, const os::Path& directory) {
    Strings changed;
    for (const std::string& name : known.empty() ? std::set<std::string>() : possible_names_in(command)) {
        if (known.contains(name) && known.at(name) != fingerprint_of(name, directory)) changed.push_back(name);
    }
    return changed;
}

}  // namespace berth::snapshot
