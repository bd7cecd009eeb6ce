#include <SQLiteCpp/Backup.h>
#include <sqlite3.h>

#include "server/store/database.h"
#include "server/store/store.h"

namespace berth::store {

std::function<bool()> Store::start_backup(const os::Path& file) {
    struct Copy {
        explicit Copy(const os::Path& file) : target(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE) {}
        std::shared_ptr<SQLite::Database> source;
        SQLite::Database target;
        std::optional<SQLite::Backup> backup;
    };
    std::shared_ptr<Copy> copy;
    db_->guarded([&] {
        copy = std::make_shared<Copy>(file);
        copy->target.exec("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF");
        copy->source = db_->connection();
        copy->backup.emplace(copy->target, *copy->source);
    });
    return [copy, file] {
        try {
            if (copy->backup->executeStep(1024) != SQLITE_DONE) return false;
            copy->backup.reset();
            copy->target.exec(fmt::format("REPLACE INTO records VALUES ('server', '{}', 'true'); PRAGMA wal_checkpoint",
                                          backup_mark));
        } catch (const SQLite::Exception& error) {
            fail(Fault::system, "cannot copy the database to {}: {}", file.string(), error.what());
        }
        return !copy->backup;
    };
}

void Store::each_backed_up_content(
    const std::function<void(const std::string&, const std::string&, std::string)>& visit) {
    if (!db_->integer("SELECT 1 FROM sqlite_schema WHERE name = 'backed_up_contents'")) return;
    db_->query("SELECT * FROM backed_up_contents", [&](Row& row) {
        visit(row.getColumn(0).getString(), row.getColumn(1).getString(), row.getColumn(2).getString());
    });
}

void Store::drop_backed_up_contents() {
    db_->change("DROP TABLE IF EXISTS backed_up_contents");
}

}  // namespace berth::store
