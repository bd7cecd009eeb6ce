#pragma once

#include <optional>
#include <string>

#include "base/text.h"
#include "base/units.h"
#include "os/fd.h"
#include "os/users.h"

namespace berth::os {

// The first `limit` bytes or so, or nothing with the cause in errno. A FIFO in the file's place does not block.
std::optional<std::string> read_file(const Path& path, Bytes limit = 64 * mebibyte);

// Up to `count` bytes from `offset`; empty past the end or if there is no such file.
std::string read_part(const Path& path, Bytes offset, Bytes count);

// 0 if there is no such file.
Bytes file_size(const Path& path);

std::optional<Time> last_written(const Path& path);

// What the file takes on its disk, which is less than its size if it has holes.
Bytes space_taken_by(const Path& path);

struct Disk {
    Bytes size = 0;
    Bytes available = 0;  // to an ordinary user
};

// The file system that `path` is on, if it can be asked and states a size.
std::optional<Disk> disk_of(const Path& path);
// With less than this free, logs give way to the database and to everything else on the disk.
Bytes least_free_space(const Disk& disk);
// Throws if writing that much into the directory would leave less than twice as much, so that no log is cut for it.
void require_room(const Path& directory, Bytes size);

// Why a user other than root could put something of their own at `directory` or into it, if one could. Root must then
// not work there, since it might follow a link that the user has planted.
std::optional<std::string> why_not_roots_alone(const Path& directory);

// Readers see the old content or the new, also after a power cut.
void replace_file(const Path& path, std::string_view content, mode_t mode = 0600);

// Makes missing parents too. An existing directory keeps its mode.
void make_directory(const Path& path, mode_t mode = 0700);

// Makes a private directory for that user. Root works only where no other user could have planted a link, and in the
// user's own directory it acts as the user.
void make_directory_for(const std::optional<Account>& owner, const Path& directory);

// The rights that root has to borrow to write in a directory for that user: the user's if it is theirs, and none if it
// is root's alone. In any other, someone could plant a link for root to follow, so it throws.
std::optional<Account> rights_to_write_in(const Path& directory, const std::optional<Account>& user);
// Makes the names in it durable.
void sync_directory(const Path& directory);

// Makes the directory durable, with all that is in it. It throws if the disk has failed to take something.
void sync_tree(const Path& directory);

bool exists(const Path& path);

// False once the open file has been removed or moved, or another has taken its name.
bool is_still_at(const Fd& file, const Path& path);

Strings list_directory(const Path& path);
void remove_quietly(const Path& path);  // with all that it holds

// An exclusive lock that lasts as long as the descriptor; empty if another process has it.
Fd try_lock(const Path& path);

}  // namespace berth::os
