#include "slurm_commands/job/parcel.h"

#include "base/json_mapping.h"

namespace berth::slurm {
namespace {

// Linux takes no variable of over 128K.
constexpr size_t largest_piece = 120'000;

std::string name_of_piece(size_t number) {
    return fmt::format("BERTH_SBATCH_PARCEL_{}", number);
}

}  // namespace

os::Environment pack(const Parcel& parcel) {
    const std::string hex = to_hex(to_compact_json(parcel));
    os::Environment pieces;
    // The last one is empty, so none can follow that the submitter has from another job.
    for (size_t at = 0; at < hex.size() + largest_piece; at += largest_piece)
        pieces[name_of_piece(at / largest_piece)] = hex.substr(std::min(at, hex.size()), largest_piece);
    return pieces;
}

Parcel unpack(os::Environment& environment) {
    std::string hex;
    for (size_t number = 0; !environment[name_of_piece(number)].empty(); ++number)
        hex += environment[name_of_piece(number)];
    os::remove_matching(environment, {"BERTH_SBATCH_PARCEL_*"});
    if (hex.empty()) fail(Fault::refused, "this runs only as a job that sbatch or srun has submitted");
    return from_json<Parcel>(from_hex(hex).value_or(""));
}

}  // namespace berth::slurm
