#include "worker/worker.h"

#include <unistd.h>

#include "gpu/mask.h"
#include "os/limits.h"
#include "os/machine.h"
#include "os/users.h"

namespace berth::worker {

Equipment detect_equipment(const WorkerSettings& settings, const std::optional<os::Path>& spool,
                           const std::optional<DeclaredCard>& granted) {
    const WorkerSpec machine{.name = os::host_name(),
                             .tags = {os::architecture()},
                             .host = os::host_name(),
                             .account = os::user_name(geteuid()),
                             .millicpus = os::usable_cpus(),
                             .mem = os::usable_memory()};
    Place place{.spec = settings.applied_to(machine), .environment = os::own_environment()};
    // Each job takes a descriptor, and a server needs the rest for its connections and files.
    place.spec.max_jobs = static_cast<int>(std::min<int64_t>(place.spec.max_jobs, os::file_limit() * 3 / 8));
    place.mask = gpu::inherited_mask(place.environment);
    const auto inventory = std::make_shared<gpu::Inventory>(settings, place.mask, granted);
    const CardReport report = inventory->look(spool ? jobs_running_in(*spool) : std::vector<gpu::RunningJob>());
    place.spec.take_cards_from(report);
    return {std::move(place), inventory, report.readings, settings.idle_timeout};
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
    const auto pause = equipment_.inventory->pause();
    if (!pause) return;
    // Memory that could not be attributed to the job would otherwise count as foreign until the next sample.
    agent_.on_cards_freed = [this] { sample_cards(); };
    agent_.on_cards_wanted_or_not = [this] { sample_cards(); };
    next_sample_.start(*pause, [this] { sample_cards(); });
}

api::Hello Worker::introduction() {
    return {.spec = equipment_.place.spec,
            .spool_id = spool_.id(),
            .boot_id = spool_.boot_id(),
            .markers_id = spool_.markers_id(),
            .readings = equipment_.readings,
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
