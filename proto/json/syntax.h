// Explains why a text is not JSON.
#pragma once

#include "compute/base/error.h"
#include "proto/json/scan.h"

// Fills `error` with the place and the problem of `fault`, a failed scan of `text`.
void syntax_report(const char *text, const Scanner *fault, Error *error);
