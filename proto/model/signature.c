// Finds ports by name, and holds tensors to them.
#include "proto/model/signature.h"

#include "compute/base/checked.h"

size_t ports_find(ModelPorts ports, const char *name) {
    size_t index = 0;
    while (index < ports.count && strcmp(ports.ports[index].name, name) != 0)
        index++;
    return index;
}

NameList ports_advise(ModelPorts ports, const char *name) {
    enum { MOST_LISTED = 64 };
    const char *names[MOST_LISTED];
    size_t count = size_min(ports.count, MOST_LISTED);
    for (size_t i = 0; i < count; i++)
        names[i] = ports.ports[i].name;
    return count ? advise_on_names(nearest_name(name, names, count), names, count)
                 : (NameList){"it has none"};
}

static bool has_shape(const ModelPort *port, const Shape *shape) {
    for (int axis = 0; axis < port->shape.rank && axis < shape->rank; axis++)
        if (port->shape.dims[axis] != ANY_SIZE && port->shape.dims[axis] != shape->dims[axis])
            return false;
    return port->shape.rank == ANY_RANK || port->shape.rank == shape->rank;
}

bool port_check_type(const ModelPort *port, DType dtype, const Shape *shape, const char *field,
                     Error *error) {
    if (dtype != port->dtype)
        return fail(error, ERROR_INVALID_VALUE, field,
                    "%s is %s, but the model's input \"%.80s\" takes %s", field, dtype_name(dtype),
                    port->name, port->is_text ? "strings" : dtype_name(port->dtype));
    if (has_shape(port, shape))
        return true;
    Buffer taken = {0};
    signature_write_shape(&taken, &port->shape);
    error_set(error, ERROR_SHAPE_MISMATCH, field,
              "%s has the shape %s, but the model's input \"%.80s\" takes %.*s", field,
              shape_text(shape).text, port->name, (int)taken.size, taken.size ? taken.bytes : "");
    buffer_clear(&taken);
    return false;
}

Shape signature_fill_shape(Shape shape, size_t size) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == ANY_SIZE)
            shape.dims[axis] = size;
    return shape;
}

void signature_write_shape(Buffer *out, const Shape *shape) {
    buffer_append_text(out, shape->rank == ANY_RANK ? "null" : "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        buffer_append_text(out, axis ? "," : "");
        if (shape->dims[axis] == ANY_SIZE)
            buffer_append_text(out, "-1");
        else
            buffer_append_unsigned(out, shape->dims[axis]);
    }
    buffer_append_text(out, shape->rank == ANY_RANK ? "" : "]");
}
