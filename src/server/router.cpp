#include "server/router.h"

#include "server/old_clients.h"

namespace berth::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Duration longest_wait = 60s;
constexpr Duration file_polling_interval = 40ms;

std::optional<Strings> match(const Strings& segments, const char* pattern) {
    const Strings expected = split(pattern, "/");
    if (expected.size() != segments.size()) return std::nullopt;
    Strings values;
    for (size_t i = 0; i < segments.size(); ++i) {
        if (expected[i].starts_with('{')) {
            values.push_back(segments[i]);
        } else if (expected[i] != segments[i]) {
            return std::nullopt;
        }
    }
    return values;
}

}  // namespace

JobId Call::job_id() const {
    const IdRanges ids = parse_ids(path_values.at(0));
    if (count_ids(ids) != 1) fail(Fault::usage, "this route takes one job id");
    return ids.front().first;
}

std::optional<int64_t> Call::number(const char* parameter, int64_t least, int64_t most) const {
    const auto text = request.parameter(parameter);
    return text ? std::optional(parse_integer(*text, least, most)) : std::nullopt;
}

bool Call::flag(const char* parameter) const {
    const auto text = request.parameter(parameter);
    return text && (text->empty() || parse_switch(*text));
}

Reply done() {
    return net::json_response("{}");
}

Reply deferred(std::function<void(net::Respond)> work) {
    Reply reply;
    reply.later = std::move(work);
    return reply;
}

Reply answer_off_the_loop(const Call& call, std::function<net::HttpResponse()> work) {
    Reply reply;
    reply.later = [&loop = call.controls.loop(), work = std::move(work)](const net::Respond& respond) {
        const auto response = std::make_shared<net::HttpResponse>();
        const auto answer = [work, response] {
            try {
                *response = work();
            } catch (const std::exception& error) {
                *response = net::error_response({Fault::system, error.what()});
            }
        };
        loop.offload(answer, [respond, response] { respond(std::move(*response)); });
    };
    return reply;
}

struct Router::Exchange {
    core::Caller caller;
    net::HttpRequest request;
    net::Respond respond;
    const Route* route = nullptr;
    Strings path_values;
    Clock::time_point deadline;
    Reply reply;
};

Router::Router(net::Loop& loop, core::Core& core, Controls& controls)
    : core_(core), controls_(controls), routes_(job_routes()), timer_(loop) {
    for (const auto& more :
         {stream_routes(), fleet_routes(), history_routes(), token_routes(), server_routes(), monitoring_routes()})
        std::ranges::copy(more, std::back_inserter(routes_));
}

void Router::handle(core::Caller caller, net::HttpRequest request, net::Respond respond) {
    if (is_from_first_release(request))
        respond = [respond](net::HttpResponse response) { respond(without_later_codes(std::move(response))); };
    const Strings segments = split(request.path, "/");
    const Duration wait = std::min(parse_duration(request.parameter("wait").value_or("0s")), longest_wait);
    for (const Route& route : routes_) {
        auto values = request.method == route.method ? match(segments, route.path) : std::nullopt;
        if (!values) continue;
        run(std::make_shared<Exchange>(Exchange{std::move(caller), std::move(request), std::move(respond), &route,
                                                std::move(*values), Clock::now() + wait}));
        return;
    }
    fail(Fault::no_such_route,
         "there is no route {} {} in berth {}; if this server is older than the client, restart it", request.method,
         request.path, BERTH_VERSION);
}

void Router::run(const std::shared_ptr<Exchange>& exchange) {
    const auto reply = std::make_shared<Reply>();
    const auto answer = [&](core::State& state) {
        const Call call{state,
                        exchange->caller,
                        exchange->request,
                        exchange->path_values,
                        controls_,
                        Clock::now() < exchange->deadline};
        const auto& handler = exchange->route->handler;
        const auto* view = std::get_if<Route::View>(&handler);
        *reply = view != nullptr ? (*view)(call) : std::get<Route::Change>(handler)(call, state);
        exchange->request.body = std::string();
        if (!reply->ready) return;
        exchange->reply = *reply;
        parked_.push_back(exchange);
        plan_polling();
    };
    const auto finish_answer = [&](const core::State& state) {
        if (reply->after_pass) reply->response = reply->after_pass(state);
    };
    const auto send_answer = [reply, respond = exchange->respond](const Error* error) {
        if (reply->ready) return;
        try {
            if (error != nullptr) throw Error(*error);
            if (reply->later) return reply->later(respond);
            respond(std::move(reply->response));
        } catch (const Error& failure) {
            respond(net::error_response(failure));
        }
    };
    core_.transact(answer, send_answer, finish_answer);
}

void Router::wake_polls(const core::Outbox* outbox) {
    const auto now = Clock::now();
    std::vector<std::shared_ptr<Exchange>> due;
    std::erase_if(parked_, [&](const auto& exchange) {
        const Reply& reply = exchange->reply;
        const bool is_due =
            now >= exchange->deadline || ((outbox != nullptr || reply.polls) && reply.ready(core_.state(), outbox));
        if (is_due) due.push_back(exchange);
        return is_due;
    });
    for (const auto& exchange : due) run(exchange);
    if (outbox == nullptr) plan_polling();
}

void Router::plan_polling() {
    if (parked_.empty()) return timer_.cancel();
    const auto now = Clock::now();
    auto next = Clock::time_point::max();
    for (const auto& exchange : parked_) {
        next = std::min(next, exchange->reply.polls ? std::min(exchange->deadline, polled_at_ + file_polling_interval)
                                                    : exchange->deadline);
    }
    timer_.start(std::chrono::ceil<Duration>(next - now), [this] {
        polled_at_ = Clock::now();
        wake_polls(nullptr);
    });
}

void Router::end_polls(const Error& error) {
    for (const auto& exchange : std::exchange(parked_, {})) exchange->respond(net::error_response(error));
}

}  // namespace berth::server
