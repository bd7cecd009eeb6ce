#include "server/store/contents.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>
#include <sqlite3.h>

#include "base/json.h"
#include "model/batch.h"
#include "os/files.h"

namespace berth::store {

namespace {

void bind_bytes(SQLite::Statement& statement, int index, const std::string& bytes) {
    statement.bindNoCopy(index, static_cast<const void*>(bytes.data()), static_cast<int>(bytes.size()));
}

}  // namespace

Contents::Contents(os::Path file) : file_(std::move(file)) {}

Contents::~Contents() = default;

template <class Action>
auto Contents::with_database(const Action& action) {
    const std::lock_guard lock(mutex_);
    try {
        if (!look_up_) {
            os::make_directory(file_.parent_path());
            os::sync_directory(file_.parent_path().parent_path());
            database_ = std::make_unique<SQLite::Database>(
                file_.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE | SQLite::OPEN_NOMUTEX);
            // With a rollback journal, pages that are added are written only once.
            database_->exec(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = TRUNCATE; "
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; "
                "CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, compressed BLOB NOT NULL)");
            look_up_ = std::make_unique<SQLite::Statement>(*database_, "SELECT 1 FROM contents WHERE digest = ?");
        }
        return action(*database_);
    } catch (const SQLite::Exception& error) {
        const int code = error.getErrorCode();
        const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
        const std::string message =
            fmt::format("cannot use the snapshots in {}: {}{}", file_.string(), error.what(),
                        is_damaged ? "; it is damaged and has been left untouched: move it away to start afresh, and "
                                     "submit again the jobs that still wait for their code"
                        : code == SQLITE_IOERR ? "; berth opens it afresh, and goes on by itself once that works"
                                               : "");
        // Once NFS has lost a lock, the descriptor that held it fails for ever.
        if (is_damaged || code == SQLITE_IOERR) {
            look_up_.reset();
            database_.reset();
        }
        fail(Fault::system, "{}", message);
    }
}

void Contents::check() {
    notice_removal();
    with_database([](SQLite::Database& database) {
        if (const std::string verdict = database.execAndGet("PRAGMA quick_check(1)").getString(); verdict != "ok")
            throw SQLite::Exception(verdict, SQLITE_CORRUPT);
    });
}

void Contents::notice_removal() {
    const std::lock_guard lock(mutex_);
    if (os::exists(file_)) return;
    look_up_.reset();
    database_.reset();
}

bool Contents::has(const std::string& digest) {
    return with_database([&](SQLite::Database& /*database*/) {
        const std::shared_ptr<void> reset(nullptr, [&](void*) { look_up_->tryReset(); });
        look_up_->bind(1, digest);
        return look_up_->executeStep();
    });
}

std::string Contents::get(const std::string& digest) {
    return with_database([&](SQLite::Database& database) {
        SQLite::Statement select(database, "SELECT compressed FROM contents WHERE digest = ?");
        select.bind(1, digest);
        if (!select.executeStep()) fail(Fault::not_found, "the server no longer has the snapshot");
        return select.getColumn(0).getString();
    });
}

void Contents::put(const std::map<std::string, std::string>& compressed_by_digest) {
    with_database([&](SQLite::Database& database) {
        Bytes size = 0;
        for (const auto& [digest, compressed] : compressed_by_digest) size += std::ssize(compressed);
        os::require_room(file_.parent_path(), size);
        SQLite::Transaction transaction(database);
        SQLite::Statement insert(database, "INSERT OR IGNORE INTO contents VALUES (?, ?)");
        for (const auto& [digest, compressed] : compressed_by_digest) {
            insert.bind(1, digest);
            bind_bytes(insert, 2, compressed);
            insert.exec();
            insert.reset();
        }
        transaction.commit();
    });
}

// A file may hold the very bytes of a listing, so having met a digest does not mean that it has been looked into.
std::set<std::string> Contents::parts_of(const Strings& snapshots) {
    std::set<std::string> parts;
    std::set<std::string> listings;
    for (Strings unread = snapshots; !unread.empty();) {
        const std::string digest = std::move(unread.back());
        unread.pop_back();
        if (!listings.insert(digest).second || !has(digest)) continue;
        parts.insert(digest);
        for (const auto& entry :
             snapshot::read_listing(snapshot::expand(get(digest), digest, snapshot::largest_listing))) {
            for (const std::string& part : entry.digests) {
                if (entry.has_listing()) {
                    unread.push_back(part);
                } else if (!parts.contains(part) && has(part)) {
                    parts.insert(part);
                }
            }
        }
    }
    return parts;
}

void Contents::keep_only(const Strings& snapshots, const std::function<bool()>& may_go_ahead) {
    const std::set<std::string> kept = parts_of(snapshots);
    with_database([&](SQLite::Database& database) {
        if (!may_go_ahead()) return;
        SQLite::Transaction transaction(database);
        SQLite::Statement remove(database, "DELETE FROM contents WHERE digest = ?");
        for (SQLite::Statement each(database, "SELECT digest FROM contents"); each.executeStep();) {
            const std::string digest = each.getColumn(0).getString();
            if (kept.contains(digest)) continue;
            remove.bind(1, digest);
            remove.exec();
            remove.reset();
        }
        transaction.commit();
    });
}

void add_snapshots_to_backup(const os::Path& backup, const ContentsOfUser& contents_of) try {
    SQLite::Database database(backup.string(), SQLite::OPEN_READWRITE);
    database.exec("PRAGMA locking_mode = EXCLUSIVE");
    std::map<std::string, Strings> snapshots;
    for (SQLite::Statement each(database, "SELECT record FROM batches WHERE ended_at IS NULL"); each.executeStep();) {
        const auto batch = from_json<Batch>(each.getColumn(0).getText());
        for (const std::string& digest : batch.snapshot_digests()) snapshots[batch.request.user].push_back(digest);
    }
    if (snapshots.empty()) return;
    SQLite::Transaction transaction(database);
    database.exec("CREATE TABLE backed_up_contents (user TEXT, digest TEXT, compressed BLOB)");
    SQLite::Statement insert(database, "INSERT INTO backed_up_contents VALUES (?, ?, ?)");
    for (const auto& [user, digests] : snapshots) {
        const auto contents = contents_of(user);
        for (const std::string& digest : contents->parts_of(digests)) {
            const std::string compressed = contents->get(digest);
            insert.bind(1, user);
            insert.bind(2, digest);
            bind_bytes(insert, 3, compressed);
            insert.exec();
            insert.reset();
        }
    }
    transaction.commit();
} catch (const SQLite::Exception& error) {
    fail(Fault::system, "cannot add the snapshots to {}: {}", backup.string(), error.what());
}

}  // namespace berth::store
