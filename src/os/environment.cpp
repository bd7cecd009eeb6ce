#include "os/environment.h"

#include <unistd.h>

#include <cstdlib>

namespace berth::os {
namespace {

void add_entry(Environment& environment, std::string_view entry) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) return;
    environment.insert_or_assign(environment.end(), std::string(entry.substr(0, equals)), entry.substr(equals + 1));
}

bool matches(std::string_view name, std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

}  // namespace

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

Environment own_environment() {
    Environment environment;
    for (char** entry = environ; *entry != nullptr; ++entry) add_entry(environment, *entry);
    return environment;
}

Environment environment_from(const std::vector<RawText>& entries) {
    Environment environment;
    for (const RawText& entry : entries) add_entry(environment, entry.bytes);
    return environment;
}

Environment environment_from_listing(const std::string& listing) {
    std::vector<RawText> entries;
    for (size_t at = 0; at < listing.size(); at += entries.back().bytes.size() + 1) entries.push_back({&listing[at]});
    return environment_from(entries);
}

std::vector<RawText> entries_of(const Environment& environment) {
    std::vector<RawText> entries;
    entries.reserve(environment.size());
    for (const auto& [name, value] : environment) {
        std::string& entry = entries.emplace_back().bytes;
        entry.reserve(name.size() + 1 + value.size());
        entry.append(name).append(1, '=').append(value);
    }
    return entries;
}

std::optional<std::string> lookup(const Environment& environment, const std::string& name) {
    const auto found = environment.find(name);
    return found == environment.end() ? std::nullopt : std::optional(found->second);
}

bool matches_any(std::string_view name, const Strings& patterns) {
    return std::ranges::any_of(patterns, [&](std::string_view pattern) { return matches(name, pattern); });
}

void remove_matching(Environment& environment, const Strings& patterns) {
    for (const std::string& pattern : patterns) {
        auto entry = environment.lower_bound(pattern.ends_with('*') ? pattern.substr(0, pattern.size() - 1) : pattern);
        while (entry != environment.end() && matches(entry->first, pattern)) entry = environment.erase(entry);
    }
}

std::vector<char*> c_strings(const std::vector<RawText>& texts) {
    std::vector<char*> pointers;
    pointers.reserve(texts.size() + 1);
    for (const RawText& text : texts) pointers.push_back(const_cast<char*>(text.bytes.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

}  // namespace berth::os
