// Finds a device and what it can do.
#include "compute/opencl/driver.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/opencl/operands.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, EXTENSIONS_SIZE = 16 << 10 };

Driver cl;

#define STATUS_CASE(name)                                                                          \
    case name: return #name;

const char *driver_status_name(cl_int status) {
    switch (status) {
        STATUS_CASE(CL_DEVICE_NOT_AVAILABLE)
        STATUS_CASE(CL_COMPILER_NOT_AVAILABLE)
        STATUS_CASE(CL_MEM_OBJECT_ALLOCATION_FAILURE)
        STATUS_CASE(CL_OUT_OF_RESOURCES)
        STATUS_CASE(CL_OUT_OF_HOST_MEMORY)
        STATUS_CASE(CL_BUILD_PROGRAM_FAILURE)
        STATUS_CASE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        STATUS_CASE(CL_INVALID_VALUE)
        STATUS_CASE(CL_INVALID_COMMAND_QUEUE)
        STATUS_CASE(CL_INVALID_BUILD_OPTIONS)
        STATUS_CASE(CL_INVALID_ARG_SIZE)
        STATUS_CASE(CL_INVALID_WORK_GROUP_SIZE)
        STATUS_CASE(CL_INVALID_GLOBAL_WORK_SIZE)
    default: return "an error of the OpenCL driver";
    }
}

#define FIND_FUNCTION(name) &&(*(void **)&cl.name = dlsym(library, "cl" #name))

static bool load_library(Error *error) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    return (library OPENCL_FUNCTIONS(FIND_FUNCTION)) ||
           fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                "%s; install ocl-icd-libopencl1, and your device's OpenCL driver", dlerror());
}

// Any answer that is a number. The device is little-endian, and one that does not know gives 0.
static cl_ulong number_of(cl_device_id device, cl_device_info what) {
    cl_ulong number = 0;
    cl.GetDeviceInfo(device, what, sizeof number, &number, NULL);
    return number;
}

static unsigned matrix_lanes(cl_device_id device) {
    char extensions[EXTENSIONS_SIZE] = "";
    size_t sizes[8] = {0}, least = SIZE_MAX;
    cl.GetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
    if (!strstr(extensions, "cl_intel_subgroup_matrix_multiply_accumulate"))
        return 0;
    cl.GetDeviceInfo(device, CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes) && sizes[i]; i++)
        least = size_min(least, sizes[i]);
    return least == 8 || least == 16 ? (unsigned)least : 0;
}

static DeviceTraits traits_of(cl_device_id device) {
    DeviceTraits traits = {.memory_bytes = number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE),
                           .most_buffer_bytes = number_of(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                           .is_gpu = number_of(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU,
                           .has_fp64 = number_of(device, CL_DEVICE_DOUBLE_FP_CONFIG),
                           .divides_exactly = number_of(device, CL_DEVICE_SINGLE_FP_CONFIG) &
                                              CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
                           .matrix_lanes = matrix_lanes(device),
                           .prelude = ""};
    cl.GetDeviceInfo(device, CL_DEVICE_NAME, DEVICE_TEXT_SIZE - 1, traits.name, NULL);
    cl.GetDeviceInfo(device, CL_DRIVER_VERSION, DEVICE_TEXT_SIZE - 1, traits.driver_version, NULL);
    return traits;
}

static size_t list_devices(cl_device_id devices[MAX_DEVICES]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    size_t count = 0;
    cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    for (size_t i = 0; i < size_min(platform_count, MAX_PLATFORMS) && count < MAX_DEVICES; i++) {
        cl_uint found = 0;
        cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, (cl_uint)(MAX_DEVICES - count),
                        devices + count, &found);
        count = size_min(count + found, MAX_DEVICES);
    }
    return count;
}

static bool choose_device(const char *wanted, Error *error) {
    cl_device_id devices[MAX_DEVICES];
    char names[DEVICE_TEXT_SIZE] = "";
    size_t count = list_devices(devices);
    cl.device = NULL;
    for (size_t i = 0; i < count; i++) {
        DeviceTraits traits = traits_of(devices[i]);
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s\"%.80s\"", i ? ", " : "", traits.name);
        bool is_better = !cl.device || (traits.is_gpu && !cl.traits.is_gpu);
        if (is_better && (!wanted || strcasestr(traits.name, wanted))) {
            cl.device = devices[i];
            cl.traits = traits;
        }
    }
    if (count == 0)
        return fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                    "OpenCL lists no device; install its driver, such as intel-opencl-icd, and let "
                    "gemmd open /dev/dri");
    return cl.device || fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                             "--opencl-device is in none of these names: %s", names);
}

bool driver_open(const char *wanted, Error *error) {
    if (!load_library(error) || !choose_device(wanted, error))
        return false;
    if (number_of(cl.device, CL_DEVICE_ADDRESS_BITS) != 64 ||
        number_of(cl.device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < TILE_SIDE * TILE_SIDE)
        return fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                    "%.80s lacks 64-bit addresses, or work groups of %d", cl.traits.name,
                    TILE_SIDE * TILE_SIDE);
    cl_int status;
    cl.context = cl.CreateContext(NULL, 1, &cl.device, NULL, NULL, &status);
    cl.queue = cl.context ? cl.CreateCommandQueue(cl.context, cl.device, 0, &status) : NULL;
    return cl.queue || fail(error, ERROR_DEVICE_UNAVAILABLE, "device", "%.80s does not open: %s",
                            cl.traits.name, driver_status_name(status));
}
