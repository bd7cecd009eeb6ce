// `results --history`: every report of some jobs, as rows or as curves.
#pragma once

#include "client/render/results_sheet.h"

namespace berth::cli {

// It has a row for each report of the sheet's jobs, with the sheet's columns. It never holds them all.
void print_history(Client& client, const ResultsSheet& sheet, Format format);

void plot_history(Client& client, const ResultsSheet& sheet, const std::string& heading);

}  // namespace berth::cli
