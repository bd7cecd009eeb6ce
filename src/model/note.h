#pragma once

#include <boost/describe/class.hpp>
#include <string>

#include "base/enums.h"

namespace berth {

// The names are public codes.
BOOST_DEFINE_ENUM_CLASS(NoteCode, leftovers_killed, crlf_line_ends, log_cut, code_changed, stray_card, over_vram)

// Something that berth did to a job, or saw going wrong in it, which the job's state and exit code do not show.
struct JobNote {
    NoteCode code = NoteCode::leftovers_killed;
    std::string text;
};
BOOST_DESCRIBE_STRUCT(JobNote, (), (code, text))

}  // namespace berth
