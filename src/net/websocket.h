// What the HTTP server needs to hand a connection over to a Channel.
#pragma once

#include "net/loop_internals.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>

#include "net/channel.h"

namespace berth::net {

namespace http = boost::beast::http;
using TcpSocket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;
using TlsStream = asio::ssl::stream<TcpSocket>;

// `slot` is held for as long as the connection lives.
void accept_channel(TlsStream stream, const http::request<http::string_body>& request, std::shared_ptr<void> slot,
                    std::function<void(std::shared_ptr<Channel>)> on_open);

}  // namespace berth::net
