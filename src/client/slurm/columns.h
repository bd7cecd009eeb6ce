// The tables of squeue, sinfo and sacct.
#pragma once

#include <functional>

#include "base/error.h"
#include "base/text.h"

namespace berth::slurm {

template <class Row>
struct Field {
    char letter;             // after % in --format, or 0
    std::string_view names;  // for --Format, in lower case and with spaces between
    std::string_view title;
    std::string (*value)(const Row&);
};

struct Column {
    std::string field;  // its letter or its name
    size_t width = 0;   // 0 fits each value; any other also cuts it
    bool is_right_aligned = false;
    std::string suffix;
    bool fits_widest = false;  // as sinfo's "%#P" does
};

struct Format {
    std::string prefix;
    std::vector<Column> columns;

    // Users' text is made safe for a terminal. `rows` may begin with the titles.
    std::string lay_out(const std::vector<Strings>& rows) const;
};

// "%.18i %9P"
Format parse_format(std::string_view text);
// "JobID,State:.10"
Format parse_long_format(std::string_view text);

// `wanted` is a letter or a name. It gives null if there is no such field.
template <class Row>
const Field<Row>* find_field(const std::vector<Field<Row>>& fields, const std::string& wanted) {
    const auto found = std::ranges::find_if(fields, [&](const Field<Row>& field) {
        return wanted.size() == 1 ? field.letter == wanted[0] : contains(split(field.names, " "), lower(wanted));
    });
    return found == fields.end() ? nullptr : &*found;
}

// The fields that a format shows, in its order.
template <class Row>
class Shown {
public:
    // `empty_fields` has the letters and names of those that Slurm knows, and for which berth has no value.
    Shown(const std::vector<Field<Row>>& fields, const Format& format, std::string_view empty_fields = "") {
        for (const Column& column : format.columns) {
            const std::string wanted = column.field.size() == 1 ? column.field : lower(column.field);
            const Field<Row>* found = find_field(fields, wanted);
            if (found == nullptr && !contains(split(empty_fields, " "), wanted))
                fail(Fault::refused, "berth has no field {}{}", wanted.size() == 1 ? "%" : "", column.field);
            titles_.emplace_back(found == nullptr ? column.field : found->title);
            values_.push_back(found == nullptr ? nullptr : found->value);
        }
    }

    const Strings& titles() const { return titles_; }

    Strings values(const Row& row) const {
        Strings all;
        for (const auto value : values_) all.push_back(value == nullptr ? "" : value(row));
        return all;
    }

private:
    Strings titles_;
    std::vector<std::string (*)(const Row&)> values_;
};

}  // namespace berth::slurm
