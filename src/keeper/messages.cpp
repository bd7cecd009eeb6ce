#include "keeper/messages.h"

#include "base/json_mapping.h"

namespace berth::keeper {

template <class Message>
bool write_line(int fd, const Message& message) {
    return os::write_all(fd, to_compact_json(message) + '\n');
}

template <class Message>
std::optional<Message> take_line(std::string& buffer) {
    const size_t end = buffer.find('\n');
    if (end == std::string::npos) return std::nullopt;
    auto message = from_json<Message>(std::string_view(buffer).substr(0, end));
    buffer.erase(0, end + 1);
    return message;
}

template bool write_line(int, const Order&);
template bool write_line(int, const Report&);
template std::optional<Order> take_line(std::string&);
template std::optional<Report> take_line(std::string&);

}  // namespace berth::keeper
