#include "net/join.h"

#include "net/relay.h"

namespace berth::net {

void join_streams(Loop& loop, os::Fd one, os::Fd other) {
    asio::posix::stream_descriptor near(loop.internals().context, one.release());
    std::make_shared<Relay<decltype(near)>>(std::move(near), std::move(other), std::vector<std::shared_ptr<void>>())
        ->start();
}

}  // namespace berth::net
