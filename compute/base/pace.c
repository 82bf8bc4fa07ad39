// Passes a thread's calls on to its pacer.
#include "compute/base/pace.h"

static _Thread_local const Pacer *mine;

bool pace(void) {
    return !mine || mine->pace(mine->context);
}

void pace_rank(int priority, uint64_t timeout_us) {
    if (mine)
        mine->rank(mine->context, priority, timeout_us);
}

void pace_use(const Pacer *pacer) {
    mine = pacer;
}
