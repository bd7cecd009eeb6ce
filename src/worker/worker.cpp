#include "worker/worker.h"

#include <unistd.h>

#include "gpu/mask.h"
#include "os/machine.h"
#include "os/users.h"

namespace berth::worker {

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
    spec.take_cards_from(inventory->look({}));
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
      next_sample_(loop) {
    if (!equipment_.inventory->pause()) return;
    // Memory that could not be attributed to the job would otherwise count as foreign until the next sample.
    agent_.on_cards_freed = [this] { sample_cards(); };
    agent_.on_cards_wanted_or_not = [this] { sample_cards(); };
    // The first look could not know which memory belongs to the jobs that an earlier worker left.
    const WorkerSpec& spec = equipment_.place.spec;
    if (spec.cards.empty() || !spec.driver_trouble.empty()) {
        next_sample_.start(equipment_.inventory->pause().value(), [this] { sample_cards(); });
    } else {
        take_report(equipment_.inventory->look(runner_.running_jobs()));
    }
}

api::Hello Worker::introduction() {
    return {.spec = equipment_.place.spec,
            .spool_id = spool_.id(),
            .boot_id = spool_.boot_id(),
            .idle_timeout = equipment_.idle_timeout};
}

bool Worker::needs_driver() const {
    const auto has_cards = [](const gpu::RunningJob& job) { return !job.cards.empty(); };
    return agent_.cards_are_wanted() || std::ranges::any_of(runner_.running_jobs(), has_cards);
}

void Worker::sample_cards() {
    sample_again_ = std::exchange(sampling_, true);
    if (sample_again_) return;
    const auto report = std::make_shared<CardReport>();
    const auto sample = [report, inventory = equipment_.inventory, jobs = runner_.running_jobs(),
                         is_needed = needs_driver()] {
        *report = is_needed ? inventory->look(jobs) : inventory->let_go();
    };
    loop_.offload(sample, lifetime_.guard([this, report] { take_report(std::move(*report)); }));
}

void Worker::take_report(CardReport report) {
    sampling_ = false;
    equipment_.place.spec.take_cards_from(report);
    agent_.report_cards(std::move(report));
    const auto pause = equipment_.inventory->pause();
    if (std::exchange(sample_again_, false)) {
        sample_cards();
    } else if (pause && needs_driver()) {
        next_sample_.start(*pause, [this] { sample_cards(); });
    }
}

}  // namespace berth::worker
