#include "model/sampling.h"

#include <boost/random/uniform_int_distribution.hpp>
#include <boost/random/uniform_real_distribution.hpp>
#include <cmath>
#include <random>

#include "base/error.h"

namespace berth {
namespace {

// Boost's distributions give the same numbers with every compiler, which those of the standard do not.
using Chance = std::mt19937_64;
using Draw = std::function<std::string(Chance&)>;

constexpr double largest_bound = 1e100;

Draw choice_among(std::vector<RawText> values) {
    return [values = std::move(values)](Chance& chance) {
        return values[boost::random::uniform_int_distribution<size_t>(0, values.size() - 1)(chance)].bytes;
    };
}

Draw integer_between(const std::string& first, const std::string& last) {
    const auto least = to_integer(first);
    const auto most = to_integer(last);
    if (!least || !most || *least > *most) fail(Fault::usage, "int takes two whole numbers, the lesser first");
    return [range = boost::random::uniform_int_distribution<int64_t>(*least, *most)](Chance& chance) {
        return std::to_string(range(chance));
    };
}

Draw number_between(const std::string& first, const std::string& last, bool is_logarithmic) {
    const double least = to_number(first).value_or(NAN);
    const double most = to_number(last).value_or(NAN);
    const bool is_a_range = -largest_bound < least && least < most && most < largest_bound;
    if (!is_a_range) fail(Fault::usage, "it takes two numbers, the lesser first");
    if (is_logarithmic && least <= 0) fail(Fault::usage, "loguniform takes numbers above 0");
    // These values stand in names and tables, so they get only the digits that tell a thousand of them apart.
    const int digits = std::min(17, 4 + static_cast<int>(std::log10(std::max(-least, most) / (most - least) + 1)));
    return [=](Chance& chance) {
        const double part = boost::random::uniform_real_distribution<double>()(chance);
        const double number =
            is_logarithmic ? std::exp(std::lerp(std::log(least), std::log(most), part)) : std::lerp(least, most, part);
        const double rounded = to_number(fmt::format("{:.{}g}", number, digits)).value_or(least);
        return fmt::format("{}", std::clamp(rounded, least, most));
    };
}

std::pair<std::string, Draw> parse_sample(std::string_view text) try {
    const size_t equals = text.find('=');
    const size_t open = text.find('(');
    if (equals == std::string_view::npos || open == std::string_view::npos || open < equals || !text.ends_with(')'))
        fail(Fault::usage, "write it like 'lr=loguniform(1e-5,1e-1)', in quotes");
    const std::string kind = lower(trim(text.substr(equals + 1, open - equals - 1)));
    const Strings kinds{"uniform", "loguniform", "int", "choice"};
    if (!contains(kinds, kind)) fail(Fault::usage, "berth draws from {}", join(kinds, ", "));
    SweepAxis given =
        parse_sweep(fmt::format("{}={}", text.substr(0, equals), text.substr(open + 1, text.size() - open - 2)));
    if (kind == "choice") return {given.key, choice_among(std::move(given.values))};
    if (given.values.size() != 2) fail(Fault::usage, "{} takes two numbers, with one comma between them", kind);
    const std::string& first = given.values[0].bytes;
    const std::string& last = given.values[1].bytes;
    return {given.key, kind == "int" ? integer_between(first, last) : number_between(first, last, kind != "uniform")};
} catch (const Error& error) {
    fail(Fault::usage, "--sample {:.200}: {}", text, error.what());
}

Chance chance_for(const std::string& text) {
    const std::vector<unsigned char> bytes(text.begin(), text.end());
    std::seed_seq seed(bytes.begin(), bytes.end());
    return Chance(seed);
}

}  // namespace

int64_t seed_of(const SweepRequest& request, const std::string& key) {
    constexpr uint64_t seeds = 1'000'000'000;
    if (request.seed) return *request.seed;
    return static_cast<int64_t>((key.empty() ? std::random_device()() : chance_for(key)()) % seeds);
}

void draw_samples(SweepRequest& request, const std::string& key) {
    if (request.sample.empty() && request.seed)
        fail(Fault::usage, "--seed repeats the draws of --sample; a seed for the program goes after --");
    if (request.sample.empty()) return;
    if (!request.count) fail(Fault::usage, "--sample needs --count N, the number of draws");
    if (*request.count < 1 || *request.count > most_draws)
        fail(Fault::usage, "with --sample, --count must be from 1 to {}", most_draws);
    const int64_t seed = seed_of(request, key);
    std::vector<SweepAxis> drawn;
    Bytes size = 0;
    for (const std::string& text : request.sample) {
        const auto [name, draw] = parse_sample(trim(text));
        Chance chance = chance_for(fmt::format("{} {}", seed, name));
        SweepAxis& axis = drawn.emplace_back(SweepAxis{name, {}, !drawn.empty()});
        while (std::ssize(axis.values) < *request.count) {
            size += std::ssize(axis.values.emplace_back(RawText{draw(chance)}).bytes) + 1;
            if (size > largest_sweep)
                fail(Fault::too_large, "--sample is over the limit of {}; draw fewer", format_size(largest_sweep));
        }
    }
    std::ranges::move(request.sweep, std::back_inserter(drawn));
    request = {.sweep = std::move(drawn)};
}

}  // namespace berth
