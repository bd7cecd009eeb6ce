#include "pool/grant.h"

#include "pool/slurm.h"

namespace berth::pool {

Grant own_grant(const PoolSettings& pool, const os::Environment& environment) {
    if (pool.backend != BackendKind::slurm) return {.has_cards = pool.gpus > 0};
    Grant grant = slurm_grant(environment);
    // With no mask, Slurm has granted no card, whatever the node has.
    grant.has_cards = pool.gpus > 0 && environment.contains("CUDA_VISIBLE_DEVICES");
    return grant;
}

}  // namespace berth::pool
