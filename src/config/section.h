#pragma once

#include <functional>
#include <string>

#include "base/text.h"

namespace berth {

// One table of a TOML file. Keys match in any letter case, and with '-' for '_'.
// An error thrown by a callback is given the file, the line and the key.
class Section {
public:
    using Read = std::function<void(Section&)>;

    // Each table, the top one included, ends with a check for keys that nobody asked for.
    // `home_of` says for a key under which heading it belongs, in case it turns up under another.
    static void parse(std::string_view text, const std::string& source, const Read& read,
                      const std::function<std::string(const std::string&)>& home_of);
    // The keys that `read` asks a table for.
    static Strings keys_of(const Read& read);

    // Any single value, as text; a list, joined by commas.
    void value(const char* key, const std::function<void(std::string_view)>& take);

    template <class Target, class Parser>
    void set(const char* key, Target& target, const Parser& parser) {
        value(key, [&](std::string_view text) { target = static_cast<Target>(parser(text)); });
    }

    void text(const char* key, std::string& target);
    void list(const char* key, Strings& target);
    void table(const char* key, const Read& read);
    void tables(const char* key, const Read& read);

    // Rejects the table as a whole, unless it has an unknown key, which is the likelier cause.
    [[noreturn]] void reject(const std::string& problem) const;

private:
    struct Place;
    explicit Section(Place& place) : place_(place) {}

    Place& place_;
};

}  // namespace berth
