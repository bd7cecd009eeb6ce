#include "slurm_commands/job/job_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <boost/algorithm/string/erase.hpp>

#include "api/variables.h"
#include "base/error.h"
#include "os/files.h"
#include "os/machine.h"

namespace berth::slurm {

void link_commands(const os::Path& directory, const os::Path& program) {
    os::make_directory(directory);
    // A link is replaced in one step, since another shell may be using it.
    const os::Path fresh = directory / ('.' + os::random_hex(6));
    for (const std::string_view name : command_names) {
        if (symlink(program.c_str(), fresh.c_str()) != 0 || rename(fresh.c_str(), (directory / name).c_str()) != 0)
            fail_errno("make a link in " + directory.string());
    }
}

JobDirectory::JobDirectory() {
    // The submitter's TMPDIR may be one of another machine.
    std::string name =
        (access(os::variable("TMPDIR").c_str(), W_OK) == 0 ? os::variable("TMPDIR") : "/tmp") + "/berth-sbatch-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail_errno("make the directory " + name);
    path_ = std::filesystem::absolute(name);
    // systemd's cleaner of old files passes over a locked directory.
    lock_ = os::open_file(path_, O_RDONLY);
    flock(lock_.get(), LOCK_SH);
    link_commands(path_ / "bin", fmt::format("/proc/{}/exe", getpid()));
}

JobDirectory::~JobDirectory() {
    os::remove_quietly(path_);
}

void put_commands_on_path(os::Environment& environment, const os::Environment& job) {
    const auto directory = os::lookup(job, api::sbatch_directory_variable);
    const std::string path = os::lookup(environment, "PATH").value_or("/usr/local/bin:/usr/bin:/bin");
    if (directory && !contains(split(path, ":"), *directory + "/bin"))
        environment["PATH"] = *directory + "/bin:" + path;
}

void take_commands_off_path(os::Environment& environment, const os::Environment& job) {
    const auto directory = os::lookup(job, api::sbatch_directory_variable);
    if (directory && environment.contains("PATH")) boost::erase_all(environment["PATH"], *directory + "/bin:");
}

}  // namespace berth::slurm
