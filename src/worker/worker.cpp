#include "worker/worker.h"

#include <unistd.h>

#include "gpu/mask.h"
#include "os/machine.h"
#include "os/users.h"

namespace berth::worker {
namespace {

constexpr Duration sampling_interval = 1s;

}  // namespace

Equipment detect_equipment(const WorkerSettings& settings, const std::optional<DeclaredCard>& granted) {
    Place place{.spec = settings.spec, .environment = os::own_environment()};
    place.mask = gpu::inherited_mask(place.environment);
    const auto inventory = std::make_shared<gpu::Inventory>(settings, place.mask, granted);
    WorkerSpec& spec = place.spec;
    spec.host = os::host_name();
    if (spec.name.empty()) spec.name = spec.host;
    spec.account = os::user_name(geteuid());
    spec.tags.push_back(os::architecture());
    spec.millicpus = settings.millicpus.value_or(os::usable_cpus());
    spec.mem = settings.mem.value_or(os::usable_memory());
    spec.cards = inventory->survey({}).cards;
    spec.notes = inventory->notes();
    return {std::move(place), inventory, settings.idle_timeout};
}

Worker::Worker(net::Loop& loop, Equipment equipment, const os::Path& spool, const os::Path& checkpoints,
               KeeperRunner::LogPath log_path)
    : loop_(loop),
      equipment_(std::move(equipment)),
      spool_(spool),
      runner_(loop, spool_, equipment_.place, log_path ? std::move(log_path) : std::bind_front(&Spool::log, &spool_),
              checkpoints),
      agent_(introduction(), runner_),
      sampler_(loop) {
    if (!equipment_.inventory->is_measured()) return;
    // Memory that could not be attributed to the job would otherwise count as foreign until the next sample.
    agent_.on_cards_freed = [this] { sample_cards(); };
    take_survey(equipment_.inventory->survey(runner_.launches_by_keeper()));
}

api::Hello Worker::introduction() {
    return {.spec = equipment_.place.spec,
            .spool_id = spool_.id(),
            .boot_id = spool_.boot_id(),
            .idle_timeout = equipment_.idle_timeout};
}

void Worker::sample_cards() {
    sample_again_ = std::exchange(sampling_, true);
    if (sample_again_) return;
    const auto survey = std::make_shared<gpu::Survey>();
    loop_.offload([survey, inventory = equipment_.inventory,
                   keepers = runner_.launches_by_keeper()] { *survey = inventory->survey(keepers); },
                  lifetime_.guard([this, survey] { take_survey(std::move(*survey)); }));
}

void Worker::take_survey(gpu::Survey survey) {
    sampling_ = false;
    equipment_.place.spec.cards = survey.cards;
    agent_.report_cards({std::move(survey.cards), std::move(survey.readings)});
    sampler_.start(std::exchange(sample_again_, false) ? 0s : sampling_interval, [this] { sample_cards(); });
}

}  // namespace berth::worker
