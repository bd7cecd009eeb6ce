// The files that hold the output of one launch, on a worker and on the server alike.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/enums.h"
#include "base/ids.h"
#include "base/units.h"

namespace berth::api {

// `out` has all that the job wrote, in order. Where stdout and stderr are kept apart, `switches` lists the offsets in
// `out` at which one gives way to the other, starting from stdout. Release 1.0.0 has `err` instead, with all of stderr.
BOOST_DEFINE_ENUM_CLASS(Stream, out, err, switches)
inline constexpr std::array<Stream, 3> all_streams{Stream::out, Stream::err, Stream::switches};

// "7.1.out"
std::string log_name(LaunchId id, Stream stream);

constexpr JobId jobs_per_log_directory = 1000;
// Its place under the server's directory of logs.
std::string log_path(const std::string& directory, LaunchId id, Stream stream);

// In a list of offsets, each takes this many bytes, so that a reader can find one by bisection.
constexpr Bytes offset_size = 16;

std::string encode_offset(Bytes offset);

// A torn one at the end is left out.
std::vector<Bytes> decode_offsets(std::string_view bytes);

}  // namespace berth::api
