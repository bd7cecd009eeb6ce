#pragma once

#include <boost/describe/class.hpp>
#include <optional>
#include <string>

#include "base/text.h"
#include "config/home.h"

namespace berth {

// Which host's server has a home that several hosts can see, and how the others reach it.
struct Owner {
    std::string host;
    RawText directory;       // that host's part of the home
    std::string invitation;  // empty unless it listens
    bool released = false;   // it stopped with nothing running, so any host may take its place
};
BOOST_DESCRIBE_STRUCT(Owner, (), (host, directory, invitation, released))

std::optional<Owner> read_owner(const Home& home);
void write_owner(const Home& home, const Owner& owner);

// The owner, if it is another host that has not let go.
std::optional<Owner> other_owner(const Home& home);

std::string take_over_advice(const Owner& owner);

}  // namespace berth
