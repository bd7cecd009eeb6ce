#pragma once

#include <boost/describe/enum.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <boost/mp11/algorithm.hpp>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace berth {

// An enumerator's name is its code in JSON, in the database and in the config.
template <class Enum>
std::string code_of(Enum value) {
    return boost::describe::enum_to_string(value, "");
}

// Whether later versions may add values to it. A reader takes one that it does not know as absent, where any other
// unknown value is an error.
template <class Enum>
constexpr bool gains_values = false;

template <class Enum>
Strings all_codes() {
    Strings codes;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>(
        [&](auto entry) { codes.emplace_back(entry.name); });
    return codes;
}

// Takes any letter case, and '-' for '_'.
template <class Enum>
std::optional<Enum> find_code(std::string_view text) {
    std::string typed = lower(trim(text));
    std::ranges::replace(typed, '-', '_');
    std::optional<Enum> found;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto entry) {
        if (typed == entry.name) found = entry.value;
    });
    return found;
}

template <class Enum>
Enum parse_code(std::string_view text) {
    if (const auto found = find_code<Enum>(text)) return *found;
    fail(Fault::usage, "'{}' is not one of: {}", text, join(all_codes<Enum>(), ", "));
}

}  // namespace berth
