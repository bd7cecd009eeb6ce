// A stored member's name is its key, and a reader passes over a key that it does not know. So a member that is renamed
// or dropped without a migration loses its values in silence. These tests make that an error.
//
// formats/N.members is a database in which the release of format N has stored every kind of record, with every member
// at a value other than its default and with every code of every enum. A release writes its own with:
//
//     WRITE_MEMBERS=tests/e2e/formats/N.members build/bin/unit_tests --gtest_filter='StoredMembers.*'
#include <SQLiteCpp/SQLiteCpp.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "api/variables.h"
#include "base/json_mapping.h"
#include "model/suspicion.h"
#include "pool/record.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/table/observed_time.h"
#include "server/core/jobs/table/past_use.h"
#include "server/core/jobs/waiting/sizing.h"
#include "server/store/job_directories.h"
#include "snapshot/listing.h"
#include "transfer/files.h"
#include "worker/keeper/marker.h"

namespace berth::testing {
namespace {

// Gives every member a value other than its default. An enum gets its code of the number `round`, if it has so many.
class Filler {
public:
    explicit Filler(size_t round) : round_(round) {}

    size_t most_codes() const { return most_codes_; }

    template <class T>
    void fill(T& value, const char* name) {
        if constexpr (std::is_same_v<T, bool>) {
            value = !value;
        } else if constexpr (std::is_enum_v<T>) {
            const Strings codes = all_codes<T>();
            most_codes_ = std::max(most_codes_, codes.size());
            value = parse_code<T>(codes[round_ % codes.size()]);
        } else if constexpr (std::is_arithmetic_v<T>) {
            value += 7;
        } else if constexpr (std::is_same_v<T, Duration> || std::is_same_v<T, Time>) {
            value += 7s;
        } else if constexpr (std::is_same_v<T, std::string>) {
            value = name;
        } else if constexpr (std::is_same_v<T, RawText>) {
            value = {name};
        } else if constexpr (json::Described<T>) {
            boost::mp11::mp_for_each<json::Members<T>>([&](auto member) { fill(value.*member.pointer, member.name); });
        } else if constexpr (requires { value.has_value(); }) {
            fill(value.emplace(), name);
        } else if constexpr (requires { value.emplace_back(); }) {
            fill(value.emplace_back(), name);
        } else {
            fill(value[name], name);
        }
    }

private:
    size_t round_;
    size_t most_codes_ = 1;
};

// Calls `visit` with a blank record of each type that is stored, and with its table or its kind among the `records`.
// Those that lie in files have no migrations, so their members can never be renamed.
void each_stored_type(const auto& visit) {
    visit(Batch(), "batches");
    visit(Context(), "contexts");
    visit(Job(), "jobs");
    visit(UseHistory(), "samples");
    visit(WorkerRecord(), "worker");
    visit(api::TokenView(), "token");
    visit(core::Callback(), "callback");
    visit(core::ClockRecord(), "server");
    visit(core::DaysUse(), "removed_use");
    visit(core::Estimate(), "vram");
    visit(pool::PoolRecord(), "pool");
    visit(sched::PastUse(), "use");
    visit(sched::RecentLengths(), "lengths");
    visit(store::DueHooks(), "due_hooks");
    visit(store::JobDirectory(), "workspaces of 1");
    visit(Suspicion(), "suspicion");
    visit(keeper::Marker(), "a marker");
    visit(SlurmScript(), "a parcel");
    visit(snapshot::Entry(), "an entry of a snapshot");
    visit(transfer::Item(), "a heading in a stash");
}

template <class T>
// NOLINTNEXTLINE(performance-unnecessary-value-param): some types of record are changed
void store_as(store::Store& store, T record, const std::string& place, JobId id) {
    if constexpr (std::is_same_v<T, Batch>) {
        Context context;
        Filler(0).fill(context, "");
        record.ids = IdRange::only(id);
        store.add_batch(record, context, "");
    } else if constexpr (std::is_same_v<T, Job>) {
        record.ids = IdRange::only(record.batch = id);
        store.put_job(record);
    } else if constexpr (std::is_same_v<T, UseHistory>) {
        store.put_samples({id, 1}, record);
    } else if constexpr (!std::is_same_v<T, Context>) {
        store.put_record(place, std::to_string(id), to_compact_json(record));
    }
}

void write_members(const os::Path& file) {
    std::filesystem::remove(file);
    store::Store store(file);
    each_stored_type([&](const auto& blank, const std::string& place) {
        for (size_t round = 0, rounds = 1; round < rounds; ++round) {
            auto record = blank;
            Filler filler(round);
            filler.fill(record, "");
            rounds = filler.most_codes();
            store_as(store, record, place, static_cast<JobId>(round) + 1);
        }
    });
    store.commit();
}

// Adds the path of each value in `stored` that `read` lacks or has otherwise.
void find_unread(const json::Value& stored, const json::Value* read, const std::string& path, Strings& unread) {
    if (stored.is_object() && read != nullptr && read->is_object()) {
        for (const auto& member : stored.get_object())
            find_unread(member.value(), read->get_object().if_contains(member.key()),
                        path + '.' + std::string(member.key()), unread);
    } else if (stored.is_array() && read != nullptr && read->is_array()) {
        for (size_t i = 0; i < stored.get_array().size(); ++i)
            find_unread(stored.get_array()[i], read->get_array().if_contains(i), path + "[]", unread);
    } else if (read == nullptr || *read != stored) {
        unread.push_back(path);
    }
}

template <class T>
Strings unread_in(const std::string& text) {
    const json::Value read = json::parse(to_json(from_json<T>(text)));
    Strings unread;
    find_unread(json::parse(text), &read, "", unread);
    // A marker has no migration. These two of release 1.1.0 decide nothing about a job that already runs.
    std::erase_if(unread,
                  [](const std::string& path) { return path == ".record.abilities" || path == ".record.claim.bulk"; });
    return unread;
}

// Gives `check` a copy of each release's database, which this version has opened and so migrated.
void each_released_database(const std::function<void(const os::Path&)>& check) {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(STORED_FORMATS)) {
        if (entry.path().extension() != ".members") continue;
        SCOPED_TRACE(entry.path());
        const os::Path copy = os::Path(::testing::TempDir()) / fmt::format("berth-members-{}", getpid());
        std::filesystem::copy_file(entry, copy, std::filesystem::copy_options::overwrite_existing);
        store::Store(copy).commit();
        check(copy);
        std::filesystem::remove(copy);
        ++count;
    }
    EXPECT_GT(count, 0);
}

}  // namespace

TEST(StoredMembers, EveryKeyThatAReleaseStoredIsRead) {
    if (const char* file = std::getenv("WRITE_MEMBERS")) write_members(file);
    each_released_database([](const os::Path& file) {
        const SQLite::Database database(file.string(), SQLite::OPEN_READWRITE);
        each_stored_type([&]<class T>(const T& /*blank*/, const std::string& place) {
            SQLite::Statement rows(
                database, database.tableExists(place)
                              ? "SELECT record FROM " + place
                              : fmt::format("SELECT value FROM records WHERE kind = '{}' AND value LIKE '{{%'", place));
            int count = 0;
            for (; rows.executeStep(); ++count) ASSERT_EQ(unread_in<T>(rows.getColumn(0)), Strings()) << place;
            // These two came after format 2.
            EXPECT_TRUE(count > 0 || place == "lengths" || place == "due_hooks") << place;
        });
    });
}

TEST(StoredMembers, AKeyThatNothingReadsIsFound) {
    EXPECT_EQ(unread_in<Job>(R"({"launches": 2, "not_a_member": 1, "attempts": [{"parts": [{"neither": true}]}]})"),
              (Strings{".not_a_member", ".attempts[].parts[].neither"}));
}

// These look into a record's text, so the compiler does not know that they name its members.
TEST(StoredMembers, QueriesFindThemInOldRecordsAndInNewOnes) {
    const auto check = [](const os::Path& file) {
        const store::Store store(file);
        EXPECT_TRUE(store.last_batch_of("user"));
        EXPECT_EQ(store.jobs(IdRange::only(1), 1).size(), 1);
        EXPECT_TRUE(store.unkept_jobs(IdRange::only(1), 1).empty());
        EXPECT_TRUE(store.has_held_cards(1));
    };
    each_released_database([&](const os::Path& file) {
        check(file);
        write_members(file);
        check(file);
    });
}

}  // namespace berth::testing
