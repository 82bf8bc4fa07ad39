// Each array of a forest is wrapped in a tensor of bytes, which has a mirror like any other.
#include "compute/gpu/forests.h"

#include <assert.h>
#include <stdlib.h>

#include "compute/gpu/mirror.h"

enum { NODES, WEIGHTS, ROOTS, GROVE_STARTS, ARRAYS };

typedef struct {
    Derived link;
    const Forest *forest;
    Tensor *arrays[ARRAYS];
} Planted;

static void destroy(Derived *link) {
    for (size_t i = 0; i < ARRAYS; i++)
        tensor_release(((Planted *)link)->arrays[i]);
    free(link);
}

static Planted *find(const Plan *plan, const Forest *forest) {
    Derived *link = plan->derived;
    while (link && !(link->destroy == destroy && ((Planted *)link)->forest == forest))
        link = link->next;
    return (Planted *)link;
}

static Planted *attach(Plan *plan, const Forest *forest) {
    Planted *planted = malloc(sizeof *planted);
    if (planted) {
        *planted = (Planted){{plan->derived, destroy}, forest, {0}};
        plan->derived = &planted->link;
    }
    return planted;
}

Transfer forest_upload(Plan *plan, const Forest *forest) {
    const struct {
        const void *data;
        size_t bytes;
    } arrays[ARRAYS] = {{forest->nodes, forest->node_count * sizeof(TreeNode)},
                        {forest->weights, forest->weight_count * sizeof(LeafWeight)},
                        {forest->roots, forest->tree_count * sizeof(uint32_t)},
                        {forest->grove_starts, (forest->grove_count + 1) * sizeof(size_t)}};
    Planted *planted = find(plan, forest);
    if (!planted && !(planted = attach(plan, forest)))
        return TRANSFER_FAILED;
    Transfer state = TRANSFER_DONE;
    for (size_t i = 0; i < ARRAYS && state == TRANSFER_DONE; i++) {
        Error ignored;
        if (!planted->arrays[i])
            planted->arrays[i] = tensor_wrap(DTYPE_UINT8, &(Shape){1, {arrays[i].bytes}},
                                             (void *)arrays[i].data, NULL, NULL, &ignored);
        state = planted->arrays[i] ? mirror_upload(planted->arrays[i]) : TRANSFER_FAILED;
    }
    return state;
}

Forest forest_on_gpu(const Plan *plan, const Forest *forest) {
    const Planted *planted = find(plan, forest);
    assert(planted); // the trip has uploaded it
    Tensor *const *arrays = planted->arrays;
    Forest copy = *forest;
    copy.nodes = mirror_data(arrays[NODES]);
    copy.weights = mirror_data(arrays[WEIGHTS]);
    copy.roots = mirror_data(arrays[ROOTS]);
    copy.grove_starts = mirror_data(arrays[GROVE_STARTS]);
    return copy;
}
