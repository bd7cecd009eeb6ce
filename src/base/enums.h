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

// Takes any letter case, and '-' for '_'.
template <class Enum>
Enum parse_code(std::string_view text) {
    std::string typed = lower(trim(text));
    std::ranges::replace(typed, '-', '_');
    std::optional<Enum> found;
    using Enumerators = boost::describe::describe_enumerators<Enum>;
    boost::mp11::mp_for_each<Enumerators>([&](auto entry) {
        if (typed == entry.name) found = entry.value;
    });
    if (found) return *found;
    Strings codes;
    boost::mp11::mp_for_each<Enumerators>([&](auto entry) { codes.emplace_back(entry.name); });
    fail(Fault::usage, "'{}' is not one of: {}", text, join(codes, ", "));
}

}  // namespace berth
