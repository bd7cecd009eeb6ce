// The backend that runs three commands of the user's. docs/pools.md states what they get and what they print.
#include "os/spawn.h"
#include "pool/backends.h"

namespace berth::pool {
namespace {

class CommandBackend : public Backend {
public:
    CommandBackend(PoolSettings settings, Site site) : settings_(std::move(settings)), site_(std::move(site)) {}

    Submitted submit(int64_t first, int count) override {
        Submitted submitted;
        for (int64_t number = first; number < first + count; ++number) {
            const std::string name = name_prefix(settings_, site_) + std::to_string(number);
            const auto result =
                run(settings_.submit_command, {name}, script_with_secret(settings_, site_, number), number);
            if (!result.ok())
                return {submitted.ids, Trouble{"submit_command: " + result.complaint(), result.timed_out}};
            submitted.ids.push_back(name);
        }
        return submitted;
    }

    Listing list() override {
        const auto result = run(settings_.list_command, {});
        if (!result.ok()) return {.trouble = Trouble{"list_command: " + result.complaint(), true}};
        const std::string prefix = name_prefix(settings_, site_);
        Listing listing;
        for (const auto& line : split(result.out, "\n")) {
            const Strings words = split(line, " \t,");
            const bool is_ours = !words.empty() && words[0].starts_with(prefix);
            const auto number = is_ours ? to_integer(words[0].substr(prefix.size())) : std::nullopt;
            if (!number) continue;
            const bool is_pending = words.size() > 1 && lower(words[1]) == "pending";
            listing.allocations.push_back({*number, words[0], is_pending ? Phase::pending : Phase::running,
                                           words.size() > 1 ? join({words.begin() + 1, words.end()}, " ") : "running"});
        }
        return listing;
    }

    std::optional<Trouble> cancel(const Strings& ids, bool only_pending) override {
        for (const auto& name : ids) {
            const auto result = run(settings_.cancel_command, {name, only_pending ? "pending" : "any"});
            if (!result.ok()) return Trouble{"cancel_command: " + result.complaint(), true};
        }
        return std::nullopt;
    }

private:
    os::CommandResult run(Strings argv, const Strings& arguments, std::string_view input = "",
                          std::optional<int64_t> number = {}) const {
        std::ranges::copy(arguments, std::back_inserter(argv));
        os::Environment environment = site_.environment;
        environment["BERTH_POOL"] = settings_.name;
        if (number) environment["BERTH_OUTPUT"] = site_.output_file(*number);
        return os::run_command(argv, environment, input, settings_.command_timeout);
    }

    PoolSettings settings_;
    Site site_;
};

std::optional<Trouble> try_list(const PoolSettings& settings, const Site& site) {
    return CommandBackend(settings, site).list().trouble;
}

}  // namespace

BackendType command_backend() {
    return {.make = make_backend<CommandBackend>,
            .allocation_name = "allocation",
            .own_grant = [](const os::Environment& /*environment*/) { return Grant{}; },
            .check = try_list,
            .check_passed = "its list_command works",
            .has_machines_like_this_one = false};
}

}  // namespace berth::pool
