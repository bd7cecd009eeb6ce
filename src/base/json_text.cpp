// Between JSON text and values. Boost.JSON 1.81 reads a number with an error in its last digit, and prints 0.5 as 5E-1.
// A job's results have to come back as they were written, so numbers go past the library both ways.
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_stack.hpp>
#include <charconv>

#include "base/json_mapping.h"

namespace berth::json {

namespace {

// What Boost calls a handler. The whole text is at hand, so only a string with escapes comes in parts.
struct ValueBuilder {
    using Code = boost::json::error_code;
    using Text = boost::json::string_view;
    static constexpr size_t max_object_size = boost::json::object::max_size();
    static constexpr size_t max_array_size = boost::json::array::max_size();
    static constexpr size_t max_key_size = boost::json::string::max_size();
    static constexpr size_t max_string_size = boost::json::string::max_size();

    static bool on_document_begin(Code& /*error*/) { return true; }
    static bool on_document_end(Code& /*error*/) { return true; }
    static bool on_object_begin(Code& /*error*/) { return true; }
    static bool on_array_begin(Code& /*error*/) { return true; }
    static bool on_comment_part(Text /*text*/, Code& /*error*/) { return true; }
    static bool on_comment(Text /*text*/, Code& /*error*/) { return true; }
    static bool on_number_part(Text /*text*/, Code& /*error*/) { return true; }
    bool on_object_end(size_t size, Code& /*error*/) { return stack.push_object(size), true; }
    bool on_array_end(size_t size, Code& /*error*/) { return stack.push_array(size), true; }
    bool on_key_part(Text text, size_t /*size*/, Code& /*error*/) { return stack.push_chars(text), true; }
    bool on_key(Text text, size_t /*size*/, Code& /*error*/) { return stack.push_key(text), true; }
    bool on_string_part(Text text, size_t /*size*/, Code& /*error*/) { return stack.push_chars(text), true; }
    bool on_string(Text text, size_t /*size*/, Code& /*error*/) { return stack.push_string(text), true; }
    bool on_int64(int64_t number, Text /*text*/, Code& /*error*/) { return stack.push_int64(number), true; }
    bool on_uint64(uint64_t number, Text /*text*/, Code& /*error*/) { return stack.push_uint64(number), true; }
    bool on_bool(bool value, Code& /*error*/) { return stack.push_bool(value), true; }
    bool on_null(Code& /*error*/) { return stack.push_null(), true; }
    bool on_double(double number, Text text, Code& /*error*/) {
        std::from_chars(text.begin(), text.end(), number);
        return stack.push_double(number), true;
    }

    boost::json::value_stack stack;
};

}  // namespace

Value parse(std::string_view text) {
    boost::json::basic_parser<ValueBuilder> parser({});
    parser.handler().stack.reset(boost::json::make_shared_resource<boost::json::monotonic_resource>());
    boost::json::error_code error;
    if (parser.write_some(false, text.data(), text.size(), error) < text.size() && !error)
        error = boost::json::error::extra_data;
    if (error) fail(Fault::usage, "malformed JSON: {}", error.message());
    return parser.handler().stack.release();
}

std::string text_of(const Value& value) {
    Strings parts;
    if (const auto* items = value.if_array()) {
        for (const Value& item : *items) parts.push_back(text_of(item));
        return '[' + join(parts, ",") + ']';
    }
    if (const auto* members = value.if_object()) {
        for (const auto& member : *members)
            parts.push_back(boost::json::serialize(member.key()) + ':' + text_of(member.value()));
        return '{' + join(parts, ",") + '}';
    }
    if (!value.is_double()) return boost::json::serialize(value);
    if (std::isinf(value.get_double())) return value.get_double() > 0 ? R"("Infinity")" : R"("-Infinity")";
    const std::string number = fmt::format("{}", value.get_double());
    return number.find_first_of(".e") == std::string::npos ? number + ".0" : number;
}

}  // namespace berth::json
