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
    // Under /v2/models a name may end in "/versions/1".
    {"POST", "/v2/models/{name}/infer", kserve_post_infer, .intake = &COMPRESSIBLE},
    {"GET", "/v2/models/stats", .handle = kserve_list_statistics},
    {"GET", "/v2/models/{name}/stats", .handle = kserve_get_statistics},
    {"GET", "/v2/models/{name}/ready", .handle = kserve_get_model_ready},
    {"GET", "/v2/models/{name}/config", .handle = kserve_get_config},
    {"GET", "/v2/models/{name}", .handle = kserve_get_model},
    {"POST", "/v2/repository/index", kserve_post_index, .intake = &BUFFERED},
    {"POST", "/v2/repository/models/{name}/load", kserve_post_load, .intake = &BUFFERED},
    {"POST", "/v2/repository/models/{name}/unload", .handle = kserve_post_unload},
    {"GET", "/v2/health/live", kserve_get_live, .while_stopping = true},
    {"GET", "/v2/health/ready", .handle = kserve_get_ready},
    {"GET", "/v2", kserve_get_server, .while_stopping = true},
    {"GET", "/v1/info", get_info, .while_stopping = true},
    {"GET", "/healthz", get_health, .while_stopping = true},
    {"GET", "/readyz", .handle = get_readiness},
    {"GET", "/metrics", get_metrics, .while_stopping = true},
    {0},
};
