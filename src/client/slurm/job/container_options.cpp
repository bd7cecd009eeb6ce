#include "client/slurm/job/container_options.h"

#include <boost/algorithm/string/replace.hpp>

#include "model/container.h"
#include "os/spawn.h"

namespace berth::slurm {
namespace {

// Pyxis writes REGISTRY#IMAGE.
std::string image_named(std::string name) {
    if (name.ends_with(".sqsh") || name.ends_with(".squashfs"))
        fail(Fault::refused, "berth cannot run {}; give --container-image a registry's image or a .sif file", name);
    if (is_image_file(name)) return std::filesystem::absolute(name);
    boost::replace_first(name, "docker://", "");
    boost::replace_first(name, "#", "/");
    check_image(name);
    return name;
}

}  // namespace

Strings command_of_tasks(const Arguments& options) {
    const auto image = options.value("container-image");
    if (!image) return options.operands;
    Strings command{os::running_executable, "contain"};
    if (options.has("container-entrypoint")) command.emplace_back("--entry-point");
    Strings mounts = list_of(options, "container-mounts");
    if (options.has("container-mount-home")) mounts.push_back(os::variable("HOME"));
    for (std::string& mount : mounts) {
        if (mount.ends_with(":rw")) mount.resize(mount.size() - 3);
        command.push_back("--mount=" + mount);
    }
    command.insert(command.end(), {"--image=" + image_named(*image), "--"});
    if (const auto directory = options.value("container-workdir"))
        command.insert(command.end(), {"sh", "-c", R"(cd "$0" && exec "$@")", *directory});
    std::ranges::copy(options.operands, std::back_inserter(command));
    return command;
}

}  // namespace berth::slurm
