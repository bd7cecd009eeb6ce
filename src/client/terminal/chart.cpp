#include "client/terminal/chart.h"

#include <array>
#include <cmath>

namespace berth {
namespace {

constexpr int chart_rows = 16;
constexpr int axis_width = 12;
// A braille character has so many dots.
constexpr int dots_across = 2;
constexpr int dots_down = 4;
constexpr std::array curve_colours{Colour::green,   Colour::cyan, Colour::yellow,
                                   Colour::magenta, Colour::blue, Colour::red};
constexpr size_t most_named_curves = 12;

struct Scale {
    double least = INFINITY;
    double most = -std::numeric_limits<double>::infinity();
    bool is_logarithmic = false;

    void cover(double value) { least = std::min(least, value), most = std::max(most, value); }
    // The halves keep a difference of two huge values finite.
    double height_of(double value) const { return is_logarithmic ? std::log(value) : value / 2; }
    double part_of(double value) const {
        const double span = height_of(most) - height_of(least);
        return span > 0 ? (height_of(value) - height_of(least)) / span : 0.5;
    }
    double value_at(double part) const {
        return is_logarithmic ? std::exp(std::lerp(std::log(least), std::log(most), part))
                              : std::lerp(least, most, part);
    }
};

class Canvas {
public:
    explicit Canvas(int columns) : columns_(columns), cells_(static_cast<size_t>(columns) * chart_rows) {}

    // A point's coordinates are from 0 to 1.
    void draw(Curve::Point from, Curve::Point to, Colour colour) {
        const double dots = std::max(std::abs(to.x - from.x) * columns_ * dots_across,
                                     std::abs(to.y - from.y) * chart_rows * dots_down);
        const int steps = static_cast<int>(dots) + 1;
        for (int step = 0; step <= steps; ++step) {
            const double part = static_cast<double>(step) / steps;
            set({std::lerp(from.x, to.x, part), std::lerp(from.y, to.y, part)}, colour, 0);
        }
    }

    void set(Curve::Point point, Colour colour, char letter) {
        constexpr std::array<std::array<char32_t, dots_across>, dots_down> bits{{{1, 8}, {2, 16}, {4, 32}, {64, 128}}};
        const auto x = static_cast<size_t>(std::lround(point.x * (columns_ * dots_across - 1)));
        const auto y = static_cast<size_t>(std::lround((1 - point.y) * (chart_rows * dots_down - 1)));
        Character& cell = cells_.at(y / dots_down * static_cast<size_t>(columns_) + x / dots_across);
        cell.dots |= bits.at(y % dots_down).at(x % dots_across);
        if (letter != 0 || cell.letter == 0) cell = {cell.dots, colour, letter};
    }

    void append_row(int row, Cell& line) const {
        for (const Character& cell : cells_ | std::views::drop(row * columns_) | std::views::take(columns_)) {
            if (cell.dots != 0 && line.spans.back().colour != cell.colour) line.spans.push_back({"", cell.colour});
            const char32_t dotted = uses_unicode() ? U'\u2800' + cell.dots : U'.';
            const char32_t shown = cell.letter != 0 ? static_cast<char32_t>(cell.letter)
                                   : cell.dots != 0 ? dotted
                                                    : U' ';
            line.spans.back().text += encode_utf8({&shown, 1});
        }
        line.spans.back().text.erase(line.spans.back().text.find_last_not_of(' ') + 1);
    }

private:
    struct Character {
        char32_t dots = 0;
        Colour colour = Colour::plain;
        char letter = 0;
    };

    int columns_;
    std::vector<Character> cells_;
};

Colour colour_of_curve(size_t index) {
    return index < most_named_curves ? curve_colours.at(index % curve_colours.size()) : Colour::dim;
}

char letter_of_curve(size_t index) {
    return index < most_named_curves ? static_cast<char>('A' + index) : '\0';
}

}  // namespace

std::vector<Cell> draw_chart(const std::vector<Curve>& curves, const std::string& y_name, const std::string& x_name,
                             size_t width) {
    Scale across;
    Scale up;
    for (const Curve& curve : curves) {
        for (const auto [x, y] : curve.points) across.cover(x), up.cover(y);
    }
    up.is_logarithmic = up.least > 0 && up.most > 100 * up.least;
    const int columns = static_cast<int>(std::clamp<size_t>(width, 40, 160)) - axis_width - 1;
    Canvas canvas(columns);
    for (size_t index = curves.size(); index-- > 0;) {
        std::optional<Curve::Point> last;
        for (const auto [x, y] : curves[index].points) {
            const Curve::Point next{across.part_of(x), up.part_of(y)};
            canvas.draw(last.value_or(next), next, colour_of_curve(index));
            last = next;
        }
        canvas.set(last.value(), colour_of_curve(index), letter_of_curve(index));
    }
    std::vector<Cell> lines{printable(y_name) + (up.is_logarithmic ? ", on a log scale" : "")};
    for (int row = 0; row < chart_rows; ++row) {
        const std::string mark = row % 5 == 0 ? fmt::format("{:.4g}", up.value_at(1 - row / (chart_rows - 1.0))) : "";
        canvas.append_row(row, lines.emplace_back(fmt::format("{:>{}} |", mark, axis_width - 2)));
    }
    lines.emplace_back(fmt::format("{:>{}}{:-<{}}", "+", axis_width, "", columns));
    lines.emplace_back(fmt::format("{:>{}} {:<{}}{:>10}", x_name, axis_width - 1, fmt::format("{:.0f}", across.least),
                                   columns - 10, fmt::format("{:.0f}", across.most)));
    for (size_t index = 0; index < std::min(curves.size(), most_named_curves); ++index)
        lines.emplace_back(std::string(1, letter_of_curve(index)), colour_of_curve(index))
            .spans.push_back({' ' + cut_to_width(printable(curves[index].label), std::max<size_t>(width, 40) - 2)});
    if (curves.size() > most_named_curves)
        lines.emplace_back(fmt::format("and {} more", curves.size() - most_named_curves));
    return lines;
}

}  // namespace berth
