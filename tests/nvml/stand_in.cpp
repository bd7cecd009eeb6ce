// A stand-in for libnvidia-ml.so.1. At every call it reads the machine from the file named by FAKE_NVML:
//   card UUID BUS TOTAL RESERVED USED FLAGS NAME...   FLAGS: - or any of lost,unified,exclusive,prohibited,mig
//   slice UUID PARENT_UUID INDEX TOTAL
//   process UUID PID BYTES compute|graphics           BYTES: -1 if the driver does not say
// With OLD_DRIVER it has only the symbols of a driver from before 2020.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "gpu/nvml_abi.h"

namespace {

using namespace berth::gpu::nvml;

struct FakeProcess {
    unsigned pid = 0;
    long long bytes = 0;
    std::string kind;
};

struct FakeCard {
    std::string uuid;
    std::string parent;
    unsigned position = 0;  // its bus, or its index among its parent's slices
    unsigned long long total = 0;
    unsigned long long reserved = 0;
    unsigned long long used = 0;
    std::string flags;
    std::string name;
    std::vector<FakeProcess> processes;

    bool has(const char* flag) const { return flags.find(flag) != std::string::npos; }
};

std::vector<FakeCard> read_machine() {
    std::vector<FakeCard> cards;
    const char* path = std::getenv("FAKE_NVML");
    std::ifstream file(path == nullptr ? "" : path);
    for (std::string line; std::getline(file, line);) {
        std::istringstream words(line);
        std::string kind;
        FakeCard card;
        words >> kind >> card.uuid;
        if (kind == "process") {
            FakeProcess process;
            words >> process.pid >> process.bytes >> process.kind;
            std::ranges::find(cards, card.uuid, &FakeCard::uuid)->processes.push_back(process);
            continue;
        }
        if (kind == "slice") words >> card.parent;
        words >> card.position >> card.total >> card.reserved >> card.used >> card.flags >> std::ws;
        std::getline(words, card.name);
        cards.push_back(card);
    }
    return cards;
}

// A handle is the card's line, from 1.
Device handle(size_t line) {
    return reinterpret_cast<Device>(line + 1);  // NOLINT(performance-no-int-to-ptr)
}

template <class Answer>
Status with_card(Device device, const Answer& answer) {
    const FakeCard card = read_machine().at(reinterpret_cast<size_t>(device) - 1);
    return card.has("lost") ? gpu_is_lost : answer(card);
}

Status give_text(const std::string& text, char* buffer, unsigned size) {
    return std::snprintf(buffer, size, "%s", text.c_str()) < static_cast<int>(size) ? success : insufficient_size;
}

template <class Entry>
Status list(const char* kind, Device device, unsigned* count, Entry* entries) {
    return with_card(device, [&](FakeCard card) {
        std::erase_if(card.processes, [&](const FakeProcess& process) { return process.kind != kind; });
        const unsigned room = *count;
        *count = static_cast<unsigned>(card.processes.size());
        if (room < *count) return insufficient_size;
        for (const FakeProcess& process : card.processes)
            *entries++ = {process.pid, static_cast<unsigned long long>(process.bytes)};
        return success;
    });
}

}  // namespace

#ifdef OLD_DRIVER
#define SINCE_V2(name) name
#else
#define SINCE_V2(name) name##_v2
#endif

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's
extern "C" {

Status SINCE_V2(nvmlInit)() {
    return read_machine().empty() ? 9 : success;
}
Status nvmlShutdown() {
    return success;
}
const char* nvmlErrorString(Status status) {
    return status == 9 ? "Driver Not Loaded" : "Unknown Error";
}

Status SINCE_V2(nvmlDeviceGetCount)(unsigned* count) {
    *count = static_cast<unsigned>(std::ranges::count(read_machine(), "", &FakeCard::parent));
    return success;
}

Status SINCE_V2(nvmlDeviceGetHandleByIndex)(unsigned index, Device* device) {
    return with_card(*device = handle(index), [](const FakeCard&) { return success; });
}

Status nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
    return with_card(device, [&](const FakeCard& card) { return give_text(card.uuid, text, size); });
}

Status nvmlDeviceGetName(Device device, char* text, unsigned size) {
    return with_card(device, [&](const FakeCard& card) { return give_text(card.name, text, size); });
}

Status nvmlDeviceGetComputeMode(Device device, int* mode) {
    return with_card(device, [&](const FakeCard& card) {
        *mode = card.has("exclusive") ? compute_exclusive_process : 0;
        if (card.has("prohibited")) *mode = compute_prohibited;
        return success;
    });
}

Status nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
    return with_card(device, [&](const FakeCard& card) {
        *memory = {card.total, card.total - card.used - card.reserved, card.used + card.reserved};
        return card.has("unified") ? not_supported : success;
    });
}

#ifdef OLD_DRIVER

Status nvmlDeviceGetComputeRunningProcesses(Device device, unsigned* count, ProcessV1* entries) {
    return list("compute", device, count, entries);
}

#else

Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* entries) {
    return list("compute", device, count, entries);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, Process* entries) {
    return list("graphics", device, count, entries);
}

Status nvmlDeviceGetMemoryInfo_v2(Device device, MemoryV2* memory) {
    constexpr Status version_mismatch = 25;
    if (memory->version != 0x02000028) return version_mismatch;
    return with_card(device, [&](const FakeCard& card) {
        *memory = {memory->version, card.total, card.reserved, card.total - card.used - card.reserved, card.used};
        return card.has("unified") ? not_supported : success;
    });
}

Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
    return with_card(device, [&](const FakeCard& card) {
        *pci = {.bus = card.position};
        return success;
    });
}

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
    return with_card(device, [&](const FakeCard& card) {
        *current = *pending = mig_enabled;
        return card.has("mig") ? success : not_supported;
    });
}

Status nvmlDeviceGetMaxMigDeviceCount(Device /*device*/, unsigned* count) {
    *count = 7;
    return success;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* slice) {
    return with_card(device, [&](const FakeCard& parent) {
        const auto cards = read_machine();
        for (size_t line = 0; line < cards.size(); ++line) {
            *slice = handle(line);
            if (cards[line].parent == parent.uuid && cards[line].position == index) return success;
        }
        return not_found;
    });
}

#endif
}
// NOLINTEND(readability-identifier-naming)
