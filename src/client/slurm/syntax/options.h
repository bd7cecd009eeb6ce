// Slurm's command lines, in every form that getopt takes, abbreviations included.
#pragma once

#include "client/flags/command.h"

namespace berth::slurm {

using cli::Arguments;

// Options as words such as "time,t=": the name, a letter if it has one, and then '=' if it needs a value, or '?' if it
// may have one.
using OptionTable = std::string_view;

Strings names_in(OptionTable table);

// With `ends_at_operand`, the first operand and all that follows it are left as they are.
Arguments parse_options(OptionTable table, const Strings& words, bool ends_at_operand = false);

// Words that parse_options() reads back as those of the options that are named in `table`.
Strings words_for(const Arguments& arguments, OptionTable table);

// Throws, with the name of the option, if one of `table` was given.
void refuse_options(const Arguments& arguments, OptionTable table);

// All the values of an option that may be repeated, and that takes a list with commas.
Strings list_of(const Arguments& arguments, const std::string& name);

// For an option whose value counts something.
std::optional<int> count_of(const Arguments& arguments, const std::string& name, int least = 1);

}  // namespace berth::slurm
