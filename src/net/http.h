#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "os/fd.h"

namespace berth::net {

using Fields = std::map<std::string, std::string>;

// The `upgrade` header of a request whose answer is a stream.
constexpr const char* stream_protocol = "berth-stream";

struct HttpRequest {
    std::string method = "GET";
    std::string path;
    Fields query;
    Fields headers;  // names in lower case
    std::string body;
    std::optional<uid_t> peer_uid;  // on a Unix socket
    std::stop_token hung_up;        // for a request with `wait`, it is set off when the client has gone

    std::string header(const std::string& name) const;
    std::optional<std::string> parameter(const std::string& name) const;
    std::string bearer_token() const;
};

struct HttpResponse {
    int status = 200;
    Fields headers;
    std::string body;

    // If set, the body goes on: this is asked for the next piece after each one is sent, until a piece is empty.
    std::function<void(std::function<void(std::string)>)> more;
    // If set, the connection stops being HTTP, and is joined to this socket. The pointer is kept until it ends.
    std::shared_ptr<os::Fd> stream;

    std::string header(const std::string& name) const;
};

HttpResponse json_response(std::string body);

// {"error": message, "code": the fault}, with the fault's status.
HttpResponse error_response(const Error& error);

// Turn such a response back into the error.
std::optional<Fault> fault_of(const HttpResponse& response);
void throw_if_error(const HttpResponse& response);

// The path and query as they go on the wire, and back.
std::string target_of(const HttpRequest& request);
void parse_target(std::string_view target, HttpRequest& request);

}  // namespace berth::net
