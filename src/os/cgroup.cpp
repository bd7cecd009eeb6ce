#include "os/cgroup.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "os/files.h"

namespace berth::os {
namespace {

constexpr int nvidia_major = 195;
// The minor numbers from here on are /dev/nvidia-modeset and /dev/nvidiactl, which every card needs.
constexpr int first_shared_minor = 254;

// A program that the kernel runs whenever a device file is opened. It returns 1 to allow that.
std::vector<bpf_insn> card_filter(const std::vector<int>& minors) {
    std::vector<bpf_insn> program;
    const auto load = [&](size_t offset) {
        program.push_back({BPF_LDX | BPF_W | BPF_MEM, BPF_REG_2, BPF_REG_1, static_cast<int16_t>(offset), 0});
    };
    const auto finish_with = [&](int verdict) {
        program.push_back({BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, verdict});
        program.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
    };
    const auto allow_unless = [&](int comparison, int value) {
        program.push_back({static_cast<uint8_t>(BPF_JMP | comparison | BPF_K), BPF_REG_2, 0, 2, value});
        finish_with(1);
    };
    load(offsetof(bpf_cgroup_dev_ctx, major));
    allow_unless(BPF_JEQ, nvidia_major);
    load(offsetof(bpf_cgroup_dev_ctx, minor));
    allow_unless(BPF_JLT, first_shared_minor);
    for (const int minor : minors) allow_unless(BPF_JNE, minor);
    finish_with(0);
    return program;
}

Fd open_directory(const Path& directory) {
    return open_file(directory, O_RDONLY | O_DIRECTORY);
}

}  // namespace

std::optional<Cgroup> Cgroup::of(pid_t pid) {
    constexpr std::string_view prefix = "0::/";
    const Path root = "/sys/fs/cgroup";
    if (!os::exists(root / "cgroup.controllers")) return std::nullopt;
    for (const std::string& line : split(read_file(fmt::format("/proc/{}/cgroup", pid)).value_or(""), "\n")) {
        if (line.starts_with(prefix)) return Cgroup(root / line.substr(prefix.size()));
    }
    return std::nullopt;
}

bool Cgroup::write(const char* file, const std::string& value) const {
    const Fd opened = open_file(directory_ / file, O_WRONLY);
    return opened && write_all(opened.get(), value);
}

std::optional<int64_t> Cgroup::read(const char* file, std::string_view key) const {
    const std::string text = read_file(directory_ / file).value_or("");
    return key.empty() ? to_integer(trim(text)) : number_after(text, std::string(key) + ' ');
}

std::vector<pid_t> Cgroup::pids() const {
    std::vector<pid_t> pids;
    for (const std::string& line : split(read_file(directory_ / "cgroup.procs").value_or(""), "\n"))
        pids.push_back(static_cast<pid_t>(to_integer(line).value_or(0)));
    return pids;
}

std::optional<Bytes> Cgroup::memory() const {
    const std::string figures = read_file(directory_ / "memory.stat").value_or("");
    const auto anonymous = number_after(figures, "anon ");
    if (!anonymous) return std::nullopt;
    return *anonymous + number_after(figures, "shmem ").value_or(0) + read("memory.swap.current").value_or(0);
}

std::optional<Duration> Cgroup::cpu_time() const {
    const auto microseconds = read("cpu.stat", "usage_usec");
    return microseconds ? std::optional(Duration(*microseconds / 1000)) : std::nullopt;
}

bool Cgroup::has_had_an_oom_kill() const {
    return read("memory.events", "oom_kill") > 0 || getxattr(directory_.c_str(), "user.oomd_kill", nullptr, 0) > 0;
}

void Cgroup::allow_only_cards(const std::vector<int>& minors) const {
    const std::vector<bpf_insn> instructions = card_filter(minors);
    bpf_attr loading{};
    loading.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    loading.insn_cnt = static_cast<uint32_t>(instructions.size());
    loading.insns = reinterpret_cast<uint64_t>(instructions.data());
    loading.license = reinterpret_cast<uint64_t>("MIT");
    const Fd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &loading, sizeof loading)));
    if (!program) fail_errno("load a device filter");
    const Fd group = open_directory(directory_);
    bpf_attr attaching{};
    attaching.target_fd = static_cast<uint32_t>(group.get());
    attaching.attach_bpf_fd = static_cast<uint32_t>(program.get());
    attaching.attach_type = BPF_CGROUP_DEVICE;
    attaching.attach_flags = BPF_F_ALLOW_MULTI;  // so that the filters of the groups above still apply
    if (syscall(SYS_bpf, BPF_PROG_ATTACH, &attaching, sizeof attaching) != 0) fail_errno("attach a device filter");
}

pid_t Cgroup::fork_into() const {
    const Fd group = open_directory(directory_);
    if (!group) return -1;
    clone_args arguments{
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(group.get())};
    return static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
}

// Reading the file through a descriptor is what makes poll() wait for its next change.
void Cgroup::wait_until_empty() const {
    while (const Fd events = open_file(directory_ / "cgroup.events", O_RDONLY)) {
        if (std::string text; !read_some(events.get(), text) || number_after(text, "populated ") != 1) return;
        pollfd change{events.get(), POLLPRI};
        poll(&change, 1, -1);
    }
}

}  // namespace berth::os
