// Every route that the service answers.
#include "server/routes/routes.h"

const Route ROUTES[] = {
    {"POST", "/v1/matmul", post_matmul, .intake = &COMPRESSIBLE},
    {"POST", "/v1/cast", post_cast, .intake = &COMPRESSIBLE},
    {"POST", "/v1/run", post_run, .intake = &COMPRESSIBLE},
    {"GET", "/v1/tensors", .handle = list_tensors},
    {"GET", "/v1/tensors/{name}", .handle = get_tensor},
    {"PUT", "/v1/tensors/{name}", put_tensor, .intake = &BUFFERED},
    {"DELETE", "/v1/tensors/{name}", .handle = delete_tensor},
    {"GET", "/v1/models", .handle = list_models},
    {"GET", "/v1/models/{name}", .handle = get_model},
    {"PUT", "/v1/models/{name}", put_model, .intake = &BUFFERED},
    {"DELETE", "/v1/models/{name}", .handle = delete_model},
    {"GET", "/v1/info", get_info, .while_stopping = true},
    {"GET", "/healthz", get_health, .while_stopping = true},
    {"GET", "/readyz", .handle = get_readiness},
    {"GET", "/metrics", get_metrics, .while_stopping = true},
    {0},
};
