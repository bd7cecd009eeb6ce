// --vram auto. The first job of a kind is a probe: it gets a whole card, and the others wait for what it shows.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// What is known of a kind of job. With no peak, its memory could not be measured.
struct Estimate {
    std::optional<Bytes> peak;
    Bytes card = 0;  // what the card that it was measured on had to give
    int outgrown = 0;
    Time at;
};
BOOST_DESCRIBE_STRUCT(Estimate, (), (peak, card, outgrown, at))

// The same job, asking for what its kind is now known to need. Other jobs pass unchanged.
Job sized(State& state, Job job, const Batch& batch);

// Each of these takes a job whose last attempt is concerned, and does nothing unless it has --vram auto.
void note_probe_started(State& state, const Job& job);
void note_attempt_ended(State& state, const Job& job);
void note_new_peak(State& state, const Job& job, bool outgrew_its_claim);

// Takes the word of probes whose peak has stopped growing.
void conclude_probes(State& state);

void forget_old_estimates(State& state);

}  // namespace berth::core
