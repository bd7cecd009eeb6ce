// The flags that say which values a batch tries, and which of its jobs are stopped early.
#pragma once

#include <set>

#include "api/requests.h"
#include "client/flags/command.h"

namespace berth::cli {

std::vector<Option> search_options();

// `keys` gives the placeholders that the jobs have, by which the header of a --sweep-file is found.
SweepRequest sweep_request_from(const Arguments& arguments, const std::function<std::set<std::string>()>& keys);
api::PruneRequest prune_request_from(const Arguments& arguments);

// On a terminal, it says how to repeat draws that were made without --seed.
void tell_seed(const SweepRequest& request, const std::string& key);

// It has an axis for each column, and those advance together.
std::vector<SweepAxis> parse_sweep_file(std::string_view text, const std::string& source,
                                        const std::set<std::string>& keys);

}  // namespace berth::cli
