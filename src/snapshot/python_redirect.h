#pragma once

#include <string_view>

namespace berth::snapshot {

// The text of sitecustomize.py in this folder, which the build puts into the binary.
extern const std::string_view python_redirect;

}  // namespace berth::snapshot
