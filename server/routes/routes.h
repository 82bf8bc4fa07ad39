// The route table and its handlers.
#pragma once

#include "server/http/exchange.h"

extern const Route ROUTES[];

// compute.c
void post_matmul(Exchange *exchange);
void post_cast(Exchange *exchange);
void post_run(Exchange *exchange);

// tensors.c
void put_tensor(Exchange *exchange);
void get_tensor(Exchange *exchange);
void delete_tensor(Exchange *exchange);
void list_tensors(Exchange *exchange);

// models.c
void put_model(Exchange *exchange);
void get_model(Exchange *exchange);
void delete_model(Exchange *exchange);
void list_models(Exchange *exchange);

// operations.c
void get_health(Exchange *exchange);
void get_readiness(Exchange *exchange);
void get_info(Exchange *exchange);
void get_metrics(Exchange *exchange);
