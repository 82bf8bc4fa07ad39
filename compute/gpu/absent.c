// Stands in for the back end in a build without CUDA.
#include "compute/run/backend.h"

Backend *cuda_backend_create(Error *error) {
    error_set(error, ERROR_DEVICE_UNAVAILABLE, "device", "this gemmd was built without CUDA");
    return NULL;
}
