// Makes a bundle of a .npz file.
#include "proto/files/npz.h"
#include "server/store/bundle.h"

Bundle *bundle_read_npz(const char *name, const Source *file, size_t max_inflated, Error *error) {
    Npz npz;
    Bundle *bundle =
        npz_read(file, max_inflated, &npz, error) ? bundle_create(name, npz.count, error) : NULL;
    for (size_t i = 0; bundle && i < npz.count; i++) {
        if (!bundle_add(bundle, npz.arrays[i].key, tensor_retain(npz.arrays[i].tensor), error)) {
            bundle_release(bundle);
            bundle = NULL;
        }
    }
    if (bundle)
        bundle->skipped = skipped_take(&npz.skipped);
    npz_clear(&npz);
    return bundle;
}
