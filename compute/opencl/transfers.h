// Copies to and from the device, and its progress. compute/gpu/device.h describes them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

void opencl_send(void *to, const void *from, size_t bytes);
size_t opencl_upload(void *to, const void *from, size_t bytes);
size_t opencl_download(const void *owner, void *to, const void *from, size_t bytes);
bool opencl_is_downloading(const void *owner);
void opencl_cancel_downloads(const void *owner);
bool opencl_move_mark(void);
bool opencl_is_idle(void);
