#include "net/line_link.h"

#include "net/loop_internals.h"
#include "os/unix_socket.h"

#include <sys/socket.h>

#include <array>
#include <boost/asio/posix/stream_descriptor.hpp>

namespace berth::net {

struct LineLink::State : std::enable_shared_from_this<State> {
    using Descriptor = asio::posix::stream_descriptor;

    State(Loop& loop, os::Fd fd) : socket(loop.internals().context, fd.release()) {}

    void when_ready(Descriptor::wait_type kind, void (State::*step)()) {
        socket.async_wait(kind, [self = shared_from_this(), step](ErrorCode) {
            if (self->socket.is_open()) (self.get()->*step)();
        });
    }

    void read() {
        std::array<char, 4096> buffer;
        const ssize_t count = recv(socket.native_handle(), buffer.data(), buffer.size(), MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return on_closed();
        inbox.append(buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
        for (size_t end = 0; socket.is_open() && (end = inbox.find('\n')) != std::string::npos;) {
            const std::string line = inbox.substr(0, end);
            inbox.erase(0, end + 1);
            on_line(line);
        }
        if (socket.is_open()) when_ready(Descriptor::wait_read, &State::read);
    }

    void write() {
        const ssize_t count = os::send_with_descriptors(socket.native_handle(), backlog, descriptors);
        if (count > 0) descriptors.clear();
        if (count < 0 && errno != EAGAIN && errno != EINTR) {
            shutdown(socket.native_handle(), SHUT_RDWR);
            return backlog.clear();
        }
        backlog.erase(0, static_cast<size_t>(std::max<ssize_t>(count, 0)));
        if (!backlog.empty()) when_ready(Descriptor::wait_write, &State::write);
    }

    Descriptor socket;
    std::function<void(const std::string&)> on_line;
    Task on_closed;
    std::string inbox;
    std::string backlog;
    std::deque<os::Fd> descriptors;
};

LineLink::LineLink(Loop& loop, os::Fd socket, std::function<void(const std::string&)> on_line, Task on_closed)
    : state_(std::make_shared<State>(loop, std::move(socket))) {
    state_->on_line = std::move(on_line);
    state_->on_closed = std::move(on_closed);
    state_->when_ready(State::Descriptor::wait_read, &State::read);
}

LineLink::~LineLink() {
    ErrorCode ignored;
    (void)state_->socket.close(ignored);
}

void LineLink::send(const std::string& line) {
    const bool is_waiting_for_room = has_backlog();
    state_->backlog.append(line).push_back('\n');
    if (!is_waiting_for_room) state_->write();
}

void LineLink::send(const std::string& line, os::Fd descriptor) {
    if (state_->descriptors.size() == os::most_descriptors_at_once) return;
    state_->descriptors.push_back(std::move(descriptor));
    send(line);
}

bool LineLink::has_backlog() const {
    return !state_->backlog.empty();
}

}  // namespace berth::net
