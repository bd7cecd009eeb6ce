#include "net/credentials.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

#include <array>
#include <memory>

#include "net/pinning.h"
#include "os/files.h"

namespace berth::net {
namespace {

constexpr std::string_view scheme = "berth://";

template <auto Free, class T>
auto owned(T* pointer) {
    if (pointer == nullptr) fail(Fault::system, "OpenSSL cannot make or read the server's certificate");
    return std::unique_ptr<T, decltype(Free)>(pointer, Free);
}

std::string fingerprint_of(const X509* certificate) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    if (certificate == nullptr || X509_digest(certificate, EVP_sha256(), digest.data(), nullptr) == 0) return {};
    return to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace

std::string Invitation::text() const {
    return fmt::format("{}{}/{}/{}", scheme, address.text(), fingerprint, secret);
}

Invitation parse_invitation(std::string_view text) {
    text = trim(text);
    const Strings parts = text.starts_with(scheme) ? split(text.substr(scheme.size()), "/") : Strings();
    if (parts.size() != 3 || parts[1].size() != size_t{2} * SHA256_DIGEST_LENGTH || !from_hex(parts[1]) ||
        !from_hex(parts[2])) {
        fail(Fault::usage,
             "it is not a whole berth://HOST:PORT/FINGERPRINT/SECRET string; copy it again from the server");
    }
    return {parse_address(parts[0]), lower(parts[1]), lower(parts[2])};
}

// Peers pin the certificate, so its name and dates mean nothing, and it never expires.
std::string new_key_and_certificate() {
    const auto key = owned<EVP_PKEY_free>(EVP_EC_gen("P-256"));
    const auto certificate = owned<X509_free>(X509_new());
    const auto pem = owned<BIO_free>(BIO_new(BIO_s_mem()));
    X509* x509 = certificate.get();
    X509_NAME* name = X509_get_subject_name(x509);
    const bool made = ASN1_INTEGER_set(X509_get_serialNumber(x509), 1) > 0 &&
                      ASN1_TIME_set_string(X509_getm_notBefore(x509), "20000101000000Z") > 0 &&
                      ASN1_TIME_set_string(X509_getm_notAfter(x509), "99991231235959Z") > 0 &&
                      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                                 reinterpret_cast<const unsigned char*>("berth"), -1, -1, 0) > 0 &&
                      X509_set_issuer_name(x509, name) > 0 && X509_set_pubkey(x509, key.get()) > 0 &&
                      X509_sign(x509, key.get(), EVP_sha256()) > 0 && PEM_write_bio_X509(pem.get(), x509) > 0 &&
                      PEM_write_bio_PrivateKey(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) > 0;
    if (!made) fail(Fault::system, "OpenSSL cannot make the server's certificate");
    char* data = nullptr;
    const auto size = static_cast<size_t>(BIO_get_mem_data(pem.get(), &data));
    return {data, size};
}

std::string ensure_certificate(const os::Path& file) {
    if (!os::exists(file)) os::replace_file(file, new_key_and_certificate());
    const auto pem = owned<BIO_free>(BIO_new_file(file.c_str(), "re"));
    return fingerprint_of(owned<X509_free>(PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr)).get());
}

void check_pin(const SSL* connection, const Invitation& invitation) {
    if (fingerprint_of(SSL_get0_peer_certificate(connection)) == invitation.fingerprint) return;
    fail(Fault::unauthorized,
         "the certificate at {} does not have the expected fingerprint, so the secret was not sent; "
         "if the server is a new one, get a new token from it",
         invitation.address.text());
}

}  // namespace berth::net
