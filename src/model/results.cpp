#include "model/results.h"

#include <span>

#include "base/json_mapping.h"

namespace berth {

namespace {

// They go into replies, whose own nesting comes on top.
constexpr int deepest_results = 16;

// With its quotes. One that is not closed ends with its line.
size_t length_of_string(std::string_view text) {
    for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
        if (text[at] == '"' || text[at] == '\n') return at + 1;
    }
    return text.size();
}

// Takes one object or list off the front, as far as its brackets tell, and gives it with its special numbers in quotes.
std::string take_object(std::string_view& text) {
    if (!text.starts_with('{') && !text.starts_with('[')) fail(Fault::usage, "it is not a JSON object");
    std::string object;
    int depth = 0;
    do {
        if (text.empty()) fail(Fault::usage, "its object does not end");
        const auto* special =
            std::ranges::find_if(special_numbers, [&](std::string_view each) { return text.starts_with(each); });
        const size_t length = special != special_numbers.end() ? special->size()
                              : text[0] == '"'                 ? length_of_string(text)
                                                               : 1;
        depth += text[0] == '{' || text[0] == '[' ? 1 : text[0] == '}' || text[0] == ']' ? -1 : 0;
        if (depth > deepest_results) fail(Fault::usage, "it is nested over {} deep", deepest_results);
        object +=
            special == special_numbers.end() ? std::string(text.substr(0, length)) : fmt::format("\"{}\"", *special);
        text.remove_prefix(length);
    } while (depth > 0);
    return object;
}

// NOLINTNEXTLINE(misc-no-recursion): parse_results() has bounded the depth
void add_values_of(const boost::json::object& object, const std::string& prefix, std::vector<ResultValue>& values) {
    for (const auto& member : object) {
        std::string key = prefix + std::string(member.key());
        const json::Value& value = member.value();
        if (value.is_object()) {
            add_values_of(value.get_object(), key + '.', values);
        } else if (!value.is_null()) {
            const std::string text = value.is_string() ? std::string(value.get_string()) : json::text_of(value);
            values.push_back({std::move(key), text, to_number(text), value.is_string()});
        }
    }
}

// NOLINTNEXTLINE(misc-no-recursion): parse_results() has bounded the depth
boost::json::object filtered(const boost::json::object& object, const std::string& prefix,
                             const std::function<bool(const std::string&)>& is_wanted) {
    boost::json::object kept;
    for (const auto& member : object) {
        const std::string key = prefix + std::string(member.key());
        if (!member.value().is_object()) {
            if (is_wanted(key)) kept[member.key()] = member.value();
        } else if (auto inner = filtered(member.value().get_object(), key + '.', is_wanted); !inner.empty()) {
            kept[member.key()] = std::move(inner);
        }
    }
    return kept;
}

// NOLINTNEXTLINE(misc-no-recursion): take_object() has bounded the depth
void merge_into(boost::json::object& merged, const boost::json::object& later) {
    for (const auto& member : later) {
        json::Value& value = merged[member.key()];
        if (value.is_object() && member.value().is_object()) {
            merge_into(value.get_object(), member.value().get_object());
        } else {
            value = member.value();
        }
    }
}

}  // namespace

std::vector<ResultValue> values_of_results(const std::string& object) {
    std::vector<ResultValue> values;
    if (!object.empty()) add_values_of(json::parse(object).as_object(), "", values);
    return values;
}

Strings result_keys_of(const std::string& object) {
    Strings keys;
    for (ResultValue& value : values_of_results(object)) keys.push_back(std::move(value.key));
    return keys;
}

std::string results_with(const std::string& object, const std::function<bool(const std::string& key)>& is_wanted) {
    return json::text_of(filtered(json::parse(object).as_object(), "", is_wanted));
}

Results parse_results(std::string_view text, bool lacks_its_start) {
    const size_t whole_size = text.size();
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    Results results;
    boost::json::object merged;
    // After a part that cannot be read, an object may be an inner one, whose keys must not pass for the job's own.
    bool may_be_inside = lacks_its_start;
    for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != std::string_view::npos;) {
        std::string_view rest = text.substr(at);
        try {
            if (may_be_inside && at > 0 && text[at - 1] != '\n') fail(Fault::usage, "it is a part of a larger object");
            json::Value value = json::parse(take_object(rest));
            if (may_be_inside && trim(rest).substr(0, 1).find_first_of(",]}") == 0)
                fail(Fault::usage, "it is a part of a larger object");
            const std::span objects = value.is_array() ? std::span(value.get_array().data(), value.get_array().size())
                                                       : std::span<json::Value>(&value, 1);
            if (!std::ranges::all_of(objects, &json::Value::is_object)) fail(Fault::usage, "it is not a JSON object");
            for (const json::Value& object : objects) {
                merge_into(merged, object.get_object());
                results.objects.push_back(json::text_of(object));
            }
            results.length_read = whole_size - rest.size();
            at = text.size() - rest.size();
            may_be_inside = false;
        } catch (const Error& error) {
            results.trouble_at = std::min(results.trouble_at, at);
            if (results.trouble.empty())
                results.trouble =
                    fmt::format("line {}: {}", 1 + std::count(text.begin(), text.begin() + at, '\n'), error.what());
            at = text.find('\n', at);
            may_be_inside = true;
        }
    }
    if (!merged.empty()) results.json = json::text_of(merged);
    return results;
}

}  // namespace berth
