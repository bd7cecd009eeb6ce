#include "api/protocol.h"

#include <set>

#include "base/address.h"
#include "base/json_mapping.h"
#include "model/resources.h"

namespace berth::api {
namespace {

void check_range(int64_t value, int64_t most, const char* what) {
    if (value < 0 || value > most) fail(Fault::usage, "{} {} is out of range", what, value);
}

void check_bytes(Bytes bytes) {
    check_range(bytes, Bytes{1} << 50, "the size");
}

void check_cards(const std::vector<Card>& cards, const std::vector<CardReading>& readings) {
    std::set<std::string> uuids;
    check_range(std::ssize(cards), 1024, "the number of cards");
    for (const Card& card : cards) {
        check_range(card.index, 1024, "the card index");
        check_bytes(card.vram);
        check_bytes(card.driver_reserve);
        if (!uuids.insert(card.uuid).second) fail(Fault::usage, "two cards have the UUID '{}'", card.uuid);
    }
    for (const CardReading& reading : readings) {
        check_bytes(reading.foreign);
        check_bytes(reading.desktop);
        check_bytes(reading.unattributed);
        for (const MeasuredUse& use : reading.jobs) check_bytes(use.vram);
    }
}

void check_use(const UseReport& report) {
    if (report.cards) check_range(std::ssize(*report.cards), 1024, "the number of cards");
    for (const JobUse& use : report.jobs) {
        check_range(use.span.count(), INT64_MAX, "the span");
        check_range(use.idle_for.count(), INT64_MAX, "the idle time");
        check_bytes(use.mem.value_or(0));
        for (const double figure : {use.cpus.value_or(0), use.gpu_utilization.value_or(0)}) {
            if (figure < 0 || figure > 1e6) fail(Fault::usage, "the figure {} is out of range", figure);
        }
    }
}

void check_hello(const Hello& hello) {
    const WorkerSpec& spec = hello.spec;
    if (parse_name(spec.name) != spec.name) fail(Fault::usage, "the worker's name has blanks around it");
    check_range(spec.millicpus, Millicpus{1} << 40, "the number of CPUs");
    check_bytes(spec.mem);
    check_range(spec.max_jobs, 8192, "max_jobs");
    check_range(spec.gpu_sharing_factor, 10'000, "gpu_sharing_factor");
    check_range(spec.gpus_per_group, 1024, "gpus_per_group");
    check_range(spec.foreign_tolerance, whole_card, "foreign_tolerance");
    check_range(std::ssize(spec.workspaces.bytes), 2048, "the length of workspace_dir");
    check_range(std::ssize(spec.checkpoint_root.bytes) + std::ssize(spec.disk), 2048,
                "the length of its directory for checkpoints");
    for (const std::string& address : {spec.address, hello.link.worker, hello.link.server}) {
        if (!address.empty() && parse_host_name(address) != address)
            fail(Fault::usage, "an address has blanks around it");
    }
    check_cards(spec.cards, hello.readings);
    check_range(std::ssize(hello.launches), 50'000, "the number of launches");
    for (const HeldLaunch& launch : hello.launches) {
        check_range(launch.id.job, last_possible_id, "the job id");
        check_range(launch.claim.millicpus, Millicpus{1} << 40, "the number of CPUs");
        check_bytes(launch.claim.mem);
        check_range(launch.claim.launch_bytes, gibibyte, "the size");
        for (const CardClaim& card : launch.claim.cards) check_range(card.share, whole_card, "the share");
    }
}

// Checked first, since nothing else in another version's hello need make sense.
void check_version(const json::Value& message) {
    const json::Value* hello = message.is_object() ? message.get_object().if_contains("hello") : nullptr;
    if (hello == nullptr || !hello->is_object()) return;
    int protocol = 0;
    json::Reader().read_member(hello->get_object(), "protocol", protocol);
    if (protocol == protocol_version) return;
    fail(Fault::usage,
         "the worker speaks protocol {} and the server (berth {}) speaks {}; install the same berth on both", protocol,
         BERTH_VERSION, protocol_version);
}

}  // namespace

std::string encode(const ToServer& message) {
    return to_compact_json(message) + '\n' + message.bytes;
}
std::string encode(const ToWorker& message) {
    return to_compact_json(message);
}

ToServer decode_to_server(std::string_view wire) {
    const size_t end = std::min(wire.find('\n'), wire.size());
    check_number_of_values(wire.substr(0, end));
    const json::Value value = json::parse(wire.substr(0, end));
    check_version(value);
    ToServer message;
    json::Reader().read(value, message);
    message.bytes = wire.substr(std::min(end + 1, wire.size()));
    if (message.hello) check_hello(*message.hello);
    if (message.cards) check_cards(message.cards->cards, message.cards->readings);
    if (message.use) check_use(*message.use);
    if (message.readiness) check_range(message.readiness->port, UINT16_MAX, "the port");
    if (message.log) check_bytes(message.log->offset);
    return message;
}

ToWorker decode_to_worker(std::string_view wire) {
    return from_json<ToWorker>(wire);
}

}  // namespace berth::api
