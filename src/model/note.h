#pragma once

#include <boost/describe/class.hpp>
#include <string>

#include "base/enums.h"

namespace berth {

// The names are public codes.
BOOST_DEFINE_ENUM_CLASS(NoteCode, leftovers_killed, crlf_line_ends, log_cut, code_changed, stray_card, over_vram,
                        over_mem, over_cpus, idle, handover_failed, live_code, bad_results, callback_failed,
                        checkpoint_missed, parents_differ, crowded_out, crowding, outside_container, setup_failed,
                        saved_from_home, submit_warning)

// Something that berth did to a job, or saw going wrong in it, which the job's state and exit code do not show.
struct JobNote {
    JobNote() = default;
    JobNote(NoteCode kind, std::string words) : code(code_of(kind)), text(std::move(words)) {}

    std::string code;  // a NoteCode, kept as text so that one from a later version passes through
    std::string text;
};
BOOST_DESCRIBE_STRUCT(JobNote, (), (code, text))

}  // namespace berth
