#include "net/http.h"

#include <array>
#include <boost/describe/class.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include "base/json_mapping.h"

namespace berth::net {

struct ErrorBody {
    std::string error;
    std::string code;
};
BOOST_DESCRIBE_STRUCT(ErrorBody, (), (error, code))

namespace {

// The first fault with a status is the general one.
constexpr auto statuses = std::to_array<std::pair<Fault, int>>({{Fault::usage, 400},
                                                                {Fault::unauthorized, 401},
                                                                {Fault::forbidden, 403},
                                                                {Fault::not_found, 404},
                                                                {Fault::no_such_job, 404},
                                                                {Fault::no_such_worker, 404},
                                                                {Fault::no_such_pool, 404},
                                                                {Fault::no_such_route, 404},
                                                                {Fault::refused, 409},
                                                                {Fault::unschedulable, 409},
                                                                {Fault::cannot_start_now, 409},
                                                                {Fault::key_reused, 409},
                                                                {Fault::nothing_to_change, 409},
                                                                {Fault::snapshot_wanted, 409},
                                                                {Fault::snapshot_missing, 409},
                                                                {Fault::too_large, 413},
                                                                {Fault::unavailable, 503},
                                                                {Fault::busy, 503},
                                                                {Fault::system, 500},
                                                                {Fault::storage, 500}});
static_assert(statuses.size() == boost::mp11::mp_size<boost::describe::describe_enumerators<Fault>>());

std::optional<std::string> field(const Fields& fields, const std::string& name) {
    const auto found = fields.find(name);
    return found == fields.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::string HttpRequest::header(const std::string& name) const {
    return field(headers, name).value_or("");
}
std::string HttpResponse::header(const std::string& name) const {
    return field(headers, name).value_or("");
}
std::optional<std::string> HttpRequest::parameter(const std::string& name) const {
    return field(query, name);
}

std::string HttpRequest::bearer_token() const {
    const Strings words = split(header("authorization"), " ");
    return words.size() == 2 && lower(words[0]) == "bearer" ? words[1] : "";
}

HttpResponse json_response(std::string body) {
    return {.headers = {{"content-type", "application/json"}}, .body = std::move(body)};
}

HttpResponse error_response(const Error& error) {
    HttpResponse response = json_response(to_json(ErrorBody{error.what(), code_of(error.fault())}));
    response.status = std::ranges::find(statuses, error.fault(), &std::pair<Fault, int>::first)->second;
    return response;
}

void throw_if_error(const HttpResponse& response) {
    if (response.status < 400) return;
    const auto* known = std::ranges::find(statuses, response.status, &std::pair<Fault, int>::second);
    if (known == statuses.end() || response.header("content-type") != "application/json") {
        fail(Fault::system, "the server answered with HTTP status {}", response.status);
    }
    const auto body = from_json<ErrorBody>(response.body);
    throw Error(find_code<Fault>(body.code).value_or(known->first), body.error);
}

std::optional<Fault> fault_of(const HttpResponse& response) try {
    throw_if_error(response);
    return std::nullopt;
} catch (const Error& error) {
    return error.fault();
}

std::string target_of(const HttpRequest& request) {
    boost::urls::url url;
    url.set_path(request.path);
    for (const auto& [name, value] : request.query) url.params().append({name, value});
    return std::string(url.buffer());
}

void parse_target(std::string_view target, HttpRequest& request) {
    const auto url = boost::urls::parse_origin_form(target);
    if (!url) fail(Fault::usage, "the request's path is malformed");
    request.path = url->path();
    for (const auto& parameter : url->params()) request.query[parameter.key] = parameter.value;
}

}  // namespace berth::net
