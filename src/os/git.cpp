#include "os/git.h"

#include "os/files.h"

namespace berth::os {
namespace {

std::string first_line(const Path& file) {
    const std::string content = read_file(file, 4096).value_or("");
    return std::string(trim(content.substr(0, content.find('\n'))));
}

// In a linked work tree or a submodule, .git is a file that names the real directory.
Path git_directory(Path directory) {
    constexpr std::string_view pointer = "gitdir: ";
    for (; !os::exists(directory / ".git"); directory = directory.parent_path()) {
        if (!directory.has_relative_path()) return {};
    }
    const std::string line = first_line(directory / ".git");
    return directory / (line.starts_with(pointer) ? line.substr(pointer.size()) : ".git");
}

std::string resolve(const Path& git, const std::string& reference) {
    const Path common = git / first_line(git / "commondir");
    if (std::string loose = first_line(common / reference); !loose.empty()) return loose;
    const std::string packed = read_file(common / "packed-refs").value_or("");
    const size_t end = packed.find(" " + reference + "\n");
    if (end == std::string::npos) return {};
    const size_t start = packed.rfind('\n', end) + 1;
    return packed.substr(start, end - start);
}

}  // namespace

std::string checked_out_commit(const Path& directory) {
    constexpr std::string_view symbolic = "ref: ";
    const Path git = git_directory(directory);
    if (git.empty()) return {};
    std::string head = first_line(git / "HEAD");
    if (head.starts_with(symbolic)) head = resolve(git, head.substr(symbolic.size()));
    return (head.size() == 40 || head.size() == 64) && from_hex(head) ? head : "";
}

}  // namespace berth::os
