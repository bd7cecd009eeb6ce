#pragma once

#include <string>
#include <string_view>

namespace berth {

// Defined for the types that some file lists with BERTH_JSON, which keeps the JSON library out of all others.
// A reader ignores unknown keys and keeps the defaults of missing ones, so versions can differ.

// For JSON from a client or a worker. Parsed, each value takes many times its size as text.
void check_number_of_values(std::string_view text);

// With every key, as scripts expect.
template <class T>
std::string to_json(const T& value);

// Without null and empty members, for a reader to whom length matters.
template <class T>
std::string to_brief_json(const T& value);

// Also without members left at a default of zero or false, for the database and for berth's own messages.
template <class T>
std::string to_compact_json(const T& value);

template <class T>
T from_json(std::string_view text);

}  // namespace berth
