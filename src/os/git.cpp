#include "os/git.h"

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"

namespace berth::os {
namespace {

// Empty if there is no such file. A FIFO in its place does not block.
std::string first_line(const std::string& file) {
    const std::string content = read_file(file, 4 * kibibyte).value_or("");
    return std::string(trim(content.substr(0, content.find('\n'))));
}

std::optional<Path> top_of_checkout(Path directory) {
    for (; !os::exists(directory.native() + "/.git"); directory = directory.parent_path()) {
        if (!directory.has_relative_path()) return std::nullopt;
    }
    return directory;
}

struct Repository {
    std::string own;     // where HEAD is
    std::string common;  // where the references are
};

// In a linked work tree or a submodule, .git is a file that names the real directory.
std::optional<Repository> repository_around(const Path& start) {
    constexpr std::string_view pointer = "gitdir: ";
    const auto top = top_of_checkout(start);
    if (!top) return std::nullopt;
    const Path& directory = *top;
    const std::string git = directory.native() + "/.git";
    if (std::error_code error; std::filesystem::is_directory(git, error)) return Repository{git, git};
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

std::optional<Path> top_of_superproject(const Path& directory) {
    const auto top = top_of_checkout(directory);
    if (!top) return std::nullopt;
    // A submodule's repository is kept within its superproject's, as modules/NAME.
    const std::string own = repository_around(*top).value_or(Repository{}).own;
    const bool is_submodule =
        own != top->native() + "/.git" && own.find("/modules/") != std::string::npos && !os::exists(own + "/commondir");
    const auto outer =
        is_submodule && top->has_relative_path() ? top_of_superproject(top->parent_path()) : std::nullopt;
    return outer ? outer : top;
}

Strings files_of_checkout(const Path& top, const Path& ignore_file) {
    Strings argv{"git", "-C", top, "ls-files", "-z", "--cached", "--others", "--exclude-standard"};
    if (os::exists(top / ignore_file)) argv.push_back("--exclude-from=" + ignore_file.string());
    // A git hook has these, and they would lead to another checkout.
    Environment environment = own_environment();
    remove_matching(environment, {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"});
    const CommandResult result = run_command(argv, environment, "", 10min);
    if (result.timed_out)
        fail(Fault::too_large, "git finds too many files in {}; list the folders that are not code in {} there",
             top.string(), ignore_file.string());
    if (!result.ok()) fail(Fault::refused, "git cannot list {}: {}", top.string(), result.complaint());
    Strings paths;
    for (size_t at = 0; at < result.out.size();) {
        std::string& path = paths.emplace_back(&result.out[at]);
        at += path.size() + 1;
        if (path.ends_with('/')) path.pop_back();
    }
    return paths;
}

}  // namespace berth::os
