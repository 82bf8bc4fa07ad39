// What all of KServe's request objects have in common.
#pragma once

#include "proto/json/field.h"

// Checks that `object` is one, and finds its "parameters", which may be absent.
static inline bool kserve_parameters(const Field *object, Field *parameters) {
    *parameters = field_member(object, "parameters");
    if (!json_is_object(object->value))
        return field_fail_type(object, "a JSON object");
    return !parameters->value || json_is_object(parameters->value) ||
           field_fail_type(parameters, "a JSON object");
}
