#include "api/log_format.h"

namespace berth::api {

std::string log_name(LaunchId id, Stream stream) {
    return fmt::format("{}.{}.{}", id.job, id.number, code_of(stream));
}

std::string encode_switch(Bytes offset) {
    return fmt::format("{:{}}\n", offset, switch_size - 1);
}

std::vector<Bytes> decode_switches(std::string_view bytes) {
    std::vector<Bytes> offsets;
    for (; std::ssize(bytes) >= switch_size; bytes.remove_prefix(switch_size))
        offsets.push_back(to_integer(trim(bytes.substr(0, switch_size))).value_or(0));
    return offsets;
}

}  // namespace berth::api
