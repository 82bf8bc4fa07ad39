// Reads the members of a job that name a model's inputs and outputs.
#pragma once

#include "proto/v1/members.h"

// `x` or `inputs`, and `outputs`, for a request that has its model.
bool read_ports(const Members *members, JobRequest *request);

// The field of the model's first input, if the request gives it.
Field first_input(const Members *members, const JobRequest *request);
