#include "client/input.h"

#include <poll.h>
#include <unistd.h>

#include "api/protocol.h"
#include "client/follow.h"

namespace berth {
namespace {

// A piece that has not been taken by then may have been lost on its way, and is sent again.
constexpr const char* time_until_repeat = "5s";

// Empty at the end of the input.
std::string read_piece() {
    std::string piece(api::largest_input_piece, '\0');
    ssize_t count = 0;
    // Whoever shares the descriptor may have made it non-blocking.
    while ((count = read(STDIN_FILENO, piece.data(), piece.size())) < 0) {
        if (errno != EAGAIN && errno != EINTR) fail_errno("read the input");
        pollfd input{STDIN_FILENO, POLLIN};
        poll(&input, 1, -1);
    }
    piece.resize(static_cast<size_t>(count));
    return piece;
}

// False if the job takes no more.
bool deliver(Client& client, JobId job, Bytes offset, const std::string& piece) {
    const std::string path = job_path(job, "/input");
    const Bytes end = offset + std::ssize(piece);
    net::Fields awaited{{"wait", time_until_repeat}};
    if (!piece.empty()) awaited["offset"] = std::to_string(end);
    while (true) {
        client.send({.method = "POST",
                     .path = path,
                     .query = {{"offset", std::to_string(offset)}, {"last", piece.empty() ? "true" : "false"}},
                     .body = piece});
        const auto progress = client.get<api::InputProgress>(path, awaited);
        if (progress.closed || (!piece.empty() && progress.taken >= end)) return !progress.closed;
    }
}

}  // namespace

void pass_input_to(JobId job) {
    Client client;
    client.be_patient();
    await_start(client, job);
    for (Bytes offset = 0;;) {
        const std::string piece = read_piece();
        if (!deliver(client, job, offset, piece)) return;
        offset += std::ssize(piece);
    }
}

}  // namespace berth
