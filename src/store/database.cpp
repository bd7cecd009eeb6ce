#include "store/database.h"

#include <sqlite3.h>

#include "store/schema.h"

namespace berth::store {

Database::Database(const os::Path& file) : file_(file) {
    guarded([&] {
        connection_ = std::make_unique<SQLite::Database>(
            file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE | SQLite::OPEN_NOMUTEX);
        // Until the file is known to be sound and ours, closing it must not write to it.
        sqlite3_db_config(connection_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
        // Exclusive WAL needs no shared memory, which NFS lacks.
        connection_->exec("PRAGMA locking_mode = EXCLUSIVE");
        open_schema(*connection_);
        sqlite3_db_config(connection_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    });
}

Row& Database::prepared(const char* sql) {
    auto& statement = statements_[sql];
    if (!statement) statement = std::make_unique<Row>(*connection_, sql);
    return *statement;
}

bool Database::in_transaction() const {
    return sqlite3_get_autocommit(connection_->getHandle()) == 0;
}

void Database::roll_back() {
    if (in_transaction()) run("ROLLBACK");
}

void Database::fail_with(int code, const std::string& message) {
    for (auto& [sql, statement] : statements_) {
        if (statement) statement->tryReset();
    }
    std::string advice;
    if (code == SQLITE_FULL || code == SQLITE_IOERR) {
        advice = "; if the disk or quota is full, berth goes on by itself once there is room";
    } else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        advice = "; it is damaged and has been left untouched: restore a backup, or move it away to start afresh";
    }
    throw StoreError(fmt::format("cannot use the database {}: {}{}", file_.string(), message, advice));
}

}  // namespace berth::store
