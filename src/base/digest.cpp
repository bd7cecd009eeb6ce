#include "base/digest.h"

#include <openssl/sha.h>

#include <array>

#include "base/text.h"

namespace berth {

std::string sha256_hex(std::string_view bytes) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
    return to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

bool is_digest(std::string_view text) {
    const auto is_hex_digit = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
    return text.size() == size_t{2} * SHA256_DIGEST_LENGTH && std::ranges::all_of(text, is_hex_digit);
}

}  // namespace berth
