// What the routes that read or write tensors share.
#pragma once

#include "proto/request.h"
#include "server/http/exchange.h"

Body payload_body(const Exchange *exchange);

// Resolves references in the service's store.
Catalog payload_catalog(const Exchange *exchange);

// Whether the work would hold up the loop for longer than a trip to another thread is worth.
bool payload_is_heavy_to_read(const Exchange *exchange);
bool payload_is_heavy_to_write(const Tensor *tensor, Encoding encoding);

// The limit on a reply's text.
size_t payload_max_reply(const Exchange *exchange);
