// A line chart made of characters.
#pragma once

#include "client/terminal/table.h"

namespace berth {

struct Curve {
    struct Point {
        double x = 0;
        double y = 0;
    };

    std::string label;
    std::vector<Point> points;  // There is at least one. They are finite, and in the order of x.
};

// The first curves are drawn over the others, and have a colour, a letter at their end and a line in the legend. The
// scale is logarithmic if the values are all above 0 and span more than two powers of ten.
std::vector<Cell> draw_chart(const std::vector<Curve>& curves, const std::string& y_name, const std::string& x_name,
                             size_t width);

}  // namespace berth
