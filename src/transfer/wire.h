#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "os/fd.h"

namespace berth::transfer {

// The stream broke, as opposed to the other end saying no. What has arrived is kept, so a second try goes on from
// there.
class Interrupted : public Error {
public:
    Interrupted() : Error(Fault::unavailable, "the connection broke during the transfer") {}
};

// One end of a conversation over a stream. Its calls block, so it belongs in a client, a helper process or a thread.
// A frame is a letter, a length of four bytes with the highest first, and that many bytes: `m` for a JSON message, `d`
// for data, and `e` for an error, which ends the conversation.
class Wire {
public:
    using Read = std::function<size_t(std::span<char>)>;  // 0 at the end
    using Write = std::function<bool(std::string_view)>;

    Wire(Read read, Write write) : read_(std::move(read)), write_(std::move(write)) {}
    // It gives up on a peer that has been silent for some minutes.
    explicit Wire(os::Fd socket);

    // What is sent goes out at the latest when something is received.
    template <class Message>
    void send(const Message& message) {
        put('m', to_compact_json(message));
    }
    void send_data(std::string_view bytes) { put('d', bytes); }
    void flush();

    // These throw the other end's error, if it has sent one.
    template <class Message>
    Message receive() {
        return from_json<Message>(receive_text());
    }
    std::string receive_data(Bytes most) { return take('d', most); }

    // The last word of the end that does the work, and the wait for it.
    void confirm();
    void await_confirmation() { receive_text(); }

    // Runs `talk`, and tells the other end if it fails. Returns that failure.
    std::optional<Error> report_failure_of(const std::function<void()>& talk);

private:
    void put(char kind, std::string_view bytes);
    std::string take(char kind, Bytes most);
    std::string receive_text();
    std::string read_exactly(size_t count);

    Read read_;
    Write write_;
    std::string inbox_;
    size_t inbox_start_ = 0;
    std::string outbox_;
};

}  // namespace berth::transfer
