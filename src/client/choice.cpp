#include "client/choice.h"

namespace berth {

IdRanges resolve_ids(std::string_view text) {
    Strings words = split(text, ", ");
    if (std::erase_if(words, [](const std::string& word) { return equal_ignoring_case(word, "last"); }) == 0)
        return parse_ids(text);
    Client client;
    words.push_back(format_ids(ids_matching(client, {{"last", "true"}})));
    return parse_ids(join(words, ","));
}

IdRanges ids_matching(Client& client, const net::Fields& query) {
    client.require(Ability::results, "choosing jobs without their ids");
    IdRanges found;
    client.each_page("/v1/ids", query, [&](const std::string& page) {
        const std::string ids = from_json<api::SelectedIds>(page).ids;
        if (!ids.empty()) std::ranges::copy(parse_ids(ids), std::back_inserter(found));
    });
    return normalised(std::move(found));
}

}  // namespace berth
