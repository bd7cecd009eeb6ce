#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace berth::os {

using Environment = std::map<std::string, std::string>;

// Empty if it is not set.
std::string variable(const char* name);

Environment own_environment();
Environment environment_from(const std::vector<RawText>& entries);
// From the output of `env -0`.
Environment environment_from_listing(const std::string& listing);
std::vector<RawText> entries_of(const Environment& environment);
std::optional<std::string> lookup(const Environment& environment, const std::string& name);

// Removes the variables that match any pattern. A pattern is a name, or a prefix followed by '*'.
void remove_matching(Environment& environment, const Strings& patterns);
bool matches_any(std::string_view name, const Strings& patterns);

// The null-terminated array that exec takes. It points into `texts`.
std::vector<char*> c_strings(const std::vector<RawText>& texts);

}  // namespace berth::os
