#include "api/log_format.h"

namespace berth::api {

std::string log_name(LaunchId id, Stream stream) {
    return fmt::format("{}.{}.{}", id.job, id.number, code_of(stream));
}

std::string log_path(const std::string& directory, LaunchId id, Stream stream) {
    return fmt::format("{}/{}/{}", directory, id.job / jobs_per_log_directory, log_name(id, stream));
}

std::string encode_offset(Bytes offset) {
    return fmt::format("{:{}}\n", offset, offset_size - 1);
}

std::vector<Bytes> decode_offsets(std::string_view bytes) {
    std::vector<Bytes> offsets;
    for (; std::ssize(bytes) >= offset_size; bytes.remove_prefix(offset_size))
        offsets.push_back(to_integer(trim(bytes.substr(0, offset_size))).value_or(0));
    return offsets;
}

}  // namespace berth::api
