// The failure of a call on a file, as an error for the client.
#pragma once

#include "compute/base/error.h"

// Reports errno. `action` goes on from "cannot".
void report_errno(Error *error, const char *action);
#define fail_errno(error, action) (report_errno(error, action), false)
