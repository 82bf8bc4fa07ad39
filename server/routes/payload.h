// What the routes that read or write tensors share.
#pragma once

#include "proto/v1/request.h"
#include "server/transport/exchange.h"

// What tells the forms of a body and its answer; NULL where absent. They are looked up on the loop,
// for use off it, and last until the exchange is answered.
typedef struct {
    const char *json_length, *accept, *accept_encoding;
} PayloadHeaders;
PayloadHeaders payload_headers(const Exchange *exchange);

// The body, taken to be all JSON.
Body payload_body(const Exchange *exchange);

// The body, inflated, JSON or binary. A binary one leaves the exchange, so that tensors can borrow
// from it. Call payload_close on the same thread, whether or not this succeeds.
bool payload_open(Exchange *exchange, const PayloadHeaders *headers, Body *body, Error *error);
void payload_close(Body *body);

// For exchange_work: about how many microseconds the work takes.
double payload_cost_to_parse(size_t bytes);
double payload_cost_to_read(const Exchange *exchange);
double payload_cost_to_write(const Tensor *tensor, Encoding encoding);

// After the writing of `tensor` as numbers found no room: tells an answer that can never fit from
// one that came at a bad time. It cannot be had without `held` bytes, nor without `source`, which
// may be NULL, if that is stored in memory.
void payload_explain_shortage(Exchange *exchange, const Tensor *tensor, const Tensor *source,
                              size_t held);

// The limit on a reply's text.
size_t payload_max_reply(const Exchange *exchange);
