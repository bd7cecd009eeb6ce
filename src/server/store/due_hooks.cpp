#include "base/json_mapping.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace berth::store {
namespace {

// The name of a record of this kind is its place in line.
constexpr const char* due_hooks = "due_hooks";
constexpr const char* first_name = "SELECT min(name) FROM records WHERE kind = ?";
constexpr const char* last_place = "SELECT CAST(max(name) AS INTEGER) FROM records WHERE kind = ?";

}  // namespace

void Store::add_due_hooks(const DueHooks& hooks) {
    const int64_t place = db_->integer(last_place, due_hooks).value_or(0) + 1;
    put_record(due_hooks, fmt::format("{:016}", place), to_json(hooks));
}

std::optional<DueHooks> Store::first_due_hooks() const {
    const auto stored = record(due_hooks, db_->text(first_name, due_hooks).value_or(""));
    return stored ? std::optional(from_json<DueHooks>(*stored)) : std::nullopt;
}

void Store::drop_first_due_hook() {
    auto hooks = first_due_hooks();
    if (!hooks) return;
    const std::string name = db_->text(first_name, due_hooks).value();
    ++hooks->ids.first;
    hooks->ids.size() > 0 ? put_record(due_hooks, name, to_json(*hooks)) : remove_record(due_hooks, name);
}

}  // namespace berth::store
