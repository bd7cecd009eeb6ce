#include "config/owner.h"

#include "base/json_mapping.h"
#include "os/files.h"
#include "os/machine.h"

namespace berth {

std::optional<Owner> read_owner(const Home& home) {
    const auto text = os::read_file(home.owner_record());
    try {
        return text ? std::optional(from_json<Owner>(*text)) : std::nullopt;
    } catch (const Error& error) {
        fail(Fault::system, "cannot read {}: {}; remove it if no server runs", home.owner_record().string(),
             error.what());
    }
}

void write_owner(const Home& home, const Owner& owner) {
    const std::string text = to_json(owner) + '\n';
    if (os::read_file(home.owner_record()) != text) os::replace_file(home.owner_record(), text);
}

std::optional<Owner> other_owner(const Home& home) {
    auto owner = read_owner(home);
    return owner && !owner->released && owner->host != os::host_name() ? owner : std::nullopt;
}

std::string take_over_advice(const Owner& owner) {
    return fmt::format("start it there; or, if {} is gone, move it here with `berth server start --take-over`",
                       owner.host);
}

}  // namespace berth
