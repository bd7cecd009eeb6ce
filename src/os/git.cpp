#include "os/git.h"

#include <sys/stat.h>

#include "os/files.h"

namespace berth::os {
namespace {

// Empty if there is no such file. A FIFO in its place does not block.
std::string first_line(const std::string& file) {
    const std::string content = read_file(file, 4 * kibibyte).value_or("");
    return std::string(trim(content.substr(0, content.find('\n'))));
}

struct Repository {
    std::string own;     // where HEAD is
    std::string common;  // where the references are
};

// In a linked work tree or a submodule, .git is a file that names the real directory.
std::optional<Repository> repository_around(Path directory) {
    constexpr std::string_view pointer = "gitdir: ";
    struct stat status{};
    for (; stat((directory.native() + "/.git").c_str(), &status) != 0; directory = directory.parent_path()) {
        if (!directory.has_relative_path()) return std::nullopt;
    }
    const std::string git = directory.native() + "/.git";
    if (S_ISDIR(status.st_mode)) return Repository{git, git};
    const std::string line = first_line(git);
    if (!line.starts_with(pointer)) return std::nullopt;
    const Path own = directory / line.substr(pointer.size());
    return Repository{own, own / first_line(own / "commondir")};
}

std::string resolve(const std::string& common, const std::string& reference) {
    if (std::string loose = first_line(common + "/" + reference); !loose.empty()) return loose;
    const std::string packed = read_file(common + "/packed-refs").value_or("");
    const size_t end = packed.find(" " + reference + "\n");
    if (end == std::string::npos) return {};
    const size_t start = packed.rfind('\n', end) + 1;
    return packed.substr(start, end - start);
}

}  // namespace

std::string checked_out_commit(const Path& directory) {
    constexpr std::string_view symbolic = "ref: ";
    const auto repository = repository_around(directory);
    if (!repository) return {};
    std::string head = first_line(repository->own + "/HEAD");
    if (head.starts_with(symbolic)) head = resolve(repository->common, head.substr(symbolic.size()));
    return (head.size() == 40 || head.size() == 64) && from_hex(head) ? head : "";
}

}  // namespace berth::os
