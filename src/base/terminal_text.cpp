#include "base/terminal_text.h"

#include <utility>

#include "base/text.h"

namespace berth {
namespace {

// Output with no line end and no carriage return is passed on in pieces of this size.
constexpr size_t longest_drawing = 16'384;

constexpr size_t tab_width = 8;

// The length of the escape sequence that `text` starts with.
size_t escape_length(std::u32string_view text) {
    if (text.size() < 2) return text.size();
    size_t end = 2;
    if (text[1] == '[') {
        while (end < text.size() && (text[end] < '@' || text[end] > '~')) ++end;
        ++end;
    } else if (text[1] == ']') {
        end = std::min(text.find_first_of(U"\a\x1b", 2), text.size());
        end += end < text.size() && text[end] == '\x1b' ? 2 : 1;
    } else if (text[1] == '(') {
        ++end;
    }
    return std::min(end, text.size());
}

// What is left on a line of the screen once some text has been written to it.
struct ScreenLine {
    std::u32string cells;
    bool was_erased = false;         // to its end, so nothing of an earlier drawing shows
    bool has_other_effects = false;  // such as moving the cursor to another line

    explicit ScreenLine(std::string_view bytes) {
        const std::u32string decoded = decode_utf8(bytes);
        for (std::u32string_view text = decoded; !text.empty();) {
            const size_t length = text[0] == '\x1b' ? escape_length(text) : 1;
            length == 1 ? put(text[0]) : obey(text.substr(0, length));
            text.remove_prefix(length);
        }
    }

private:
    void put(char32_t code) {
        if (code == '\r') column_ = 0;
        if (code == '\b' && column_ > 0) --column_;
        if (code == '\t') column_ += tab_width - column_ % tab_width;
        if (code < ' ') return;
        cells.resize(std::max(cells.size(), column_ + 1), ' ');
        cells[column_++] = code;
    }

    void obey(std::u32string_view sequence) {
        const bool erases_all = sequence == U"\x1b[2K";
        if (erases_all || sequence == U"\x1b[K" || sequence == U"\x1b[0K") {
            cells.resize(erases_all ? 0 : std::min(column_, cells.size()));
            was_erased = true;
        } else if (!sequence.ends_with('m')) {
            has_other_effects = true;
        }
    }

    size_t column_ = 0;
};

}  // namespace

std::string RedrawFilter::feed(std::string_view bytes) {
    std::string settled;
    for (const char byte : bytes) {
        if (byte == '\r') finish_drawing(settled);
        current_ += byte;
        if (byte == '\n' || current_.size() >= longest_drawing) settled += flush();
    }
    return settled;
}

std::string RedrawFilter::flush() {
    if (visible_.empty()) return std::exchange(current_, {});
    std::string settled;
    finish_drawing(settled);
    for (const Drawing& drawing : std::exchange(visible_, {})) settled += drawing.bytes;
    return settled;
}

void RedrawFilter::finish_drawing(std::string& settled) {
    const ScreenLine drawn(current_);
    const auto is_covered = [&](const Drawing& older) { return drawn.was_erased || older.width <= drawn.cells.size(); };
    while (!drawn.has_other_effects && !visible_.empty() && is_covered(visible_.back())) visible_.pop_back();
    visible_.push_back({std::exchange(current_, {}), drawn.was_erased ? SIZE_MAX : drawn.cells.size()});
    if (!drawn.has_other_effects) return;
    for (const Drawing& drawing : std::exchange(visible_, {})) settled += drawing.bytes;
}

std::string as_shown(std::string_view line) {
    return encode_utf8(ScreenLine(line).cells);
}

}  // namespace berth
