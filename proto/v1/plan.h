// Lists the stages of a plan for clients. Any thread.
#pragma once

#include "compute/run/engine.h"
#include "proto/buffer.h"

// The body of GET /v1/models/NAME/plan, for a job that has a plan and a precision.
bool plan_write(Buffer *out, const char *name, const Engine *engine, const Job *job, Error *error);

// The value of "profile", for a finished job that was asked for one.
void plan_write_profile(Buffer *out, const Job *job);
