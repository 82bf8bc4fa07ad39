// A list of links that grows by doubling.
#include "compute/plan/chain.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"

Link *chain_add_unary(Chain *chain, int op, DType lane) {
    if (chain->link_count == chain->link_capacity) {
        size_t capacity = size_max(2, 2 * chain->link_capacity);
        Link *links = memory_resize(chain->links, capacity * sizeof *links);
        if (!links) {
            chain->failed = true;
            return NULL;
        }
        chain->links = links;
        chain->link_capacity = capacity;
    }
    Link *link = &chain->links[chain->link_count++];
    *link = (Link){.op = op, .lane = lane, .result = lane};
    return link;
}

Link *chain_add_constant(Chain *chain, int op, DType lane, double constant) {
    Link *link = chain_add_unary(chain, op, lane);
    if (link) {
        link->binary = true;
        link->factor = constant;
    }
    return link;
}

Link *chain_add_tensor(Chain *chain, int op, DType lane, const Tensor *other) {
    Link *link = chain_add_constant(chain, op, lane, 1);
    if (link)
        reader_init(&link->other, other, false, &chain->shape);
    return link;
}

Link *chain_add_view(Chain *chain, int op, DType lane, const View *other) {
    Link *link = chain_add_constant(chain, op, lane, 1);
    if (link)
        link->other.data = *other;
    return link;
}

void chain_clear(Chain *chain) {
    memory_free(chain->links);
    *chain = (Chain){0};
}
