// Reading a program's output as a terminal would show it. Progress bars draw one line again and again, after a
// carriage return, so the bytes of such a line can be a million times what a person would see.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace berth {

// Passes output on without the drawings of a line that later ones cover, so that a terminal ends up looking the same.
class RedrawFilter {
public:
    // Returns what is settled. An unfinished line is kept back, since more may be drawn over it.
    std::string feed(std::string_view bytes);

    // Returns what was kept back.
    std::string flush();

private:
    struct Drawing {
        std::string bytes;
        size_t width = 0;
    };

    void finish_drawing(std::string& settled);

    std::vector<Drawing> visible_;  // each is narrower than the one before it
    std::string current_;
};

// One line as it would look, in plain text: without colours or other control sequences, and in UTF-8.
std::string as_shown(std::string_view line);

}  // namespace berth
