// The route table and its handlers.
#pragma once

#include "server/transport/exchange.h"

extern const Route ROUTES[];

// compute.c
void post_matmul(Exchange *exchange);
void post_cast(Exchange *exchange);
void post_run(Exchange *exchange);

// tensors_put.c, tensors_rows.c and tensors_arrival.c
extern const Intake TENSORS_INTAKE, ROWS_INTAKE;
void upload_tensors(Exchange *exchange);

// tensors.c
void get_tensor(Exchange *exchange);
void delete_tensor(Exchange *exchange);
void list_tensors(Exchange *exchange);

// models_put.c
extern const Intake MODEL_INTAKE;
void put_model(Exchange *exchange);

// models.c
void get_plan(Exchange *exchange);
void get_model(Exchange *exchange);
void delete_model(Exchange *exchange);
void list_models(Exchange *exchange);

// kserve.c
void kserve_get_server(Exchange *exchange);
void kserve_get_live(Exchange *exchange);
void kserve_get_ready(Exchange *exchange);
void kserve_get_model(Exchange *exchange);
void kserve_get_config(Exchange *exchange);
void kserve_get_model_ready(Exchange *exchange);
void kserve_get_statistics(Exchange *exchange);
void kserve_list_statistics(Exchange *exchange);

// kserve_infer.c
void kserve_post_infer(Exchange *exchange);

// kserve_repository.c
extern const Intake LOAD_INTAKE;
void kserve_post_index(Exchange *exchange);
void kserve_post_load(Exchange *exchange);
void kserve_post_unload(Exchange *exchange);

// text.c
void post_embeddings(Exchange *exchange);
void post_cohere_rerank(Exchange *exchange);
void post_embed(Exchange *exchange);
void post_rerank(Exchange *exchange);
void post_predict(Exchange *exchange);
void post_similarity(Exchange *exchange);
void post_tokenize(Exchange *exchange);
void post_by_kind(Exchange *exchange);
void get_text_info(Exchange *exchange);

// collections.c. Its variants are those of QdrantVerb.
void serve_collections(Exchange *exchange);

// operations.c
void get_health(Exchange *exchange);
void get_readiness(Exchange *exchange);
void get_info(Exchange *exchange);
void get_metrics(Exchange *exchange);
void get_openapi(Exchange *exchange);

// ../page/page.c
void get_page(Exchange *exchange);
