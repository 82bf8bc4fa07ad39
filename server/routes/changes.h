// What the routes that change the store share.
#pragma once

#include "server/store/change.h"
#include "server/transport/exchange.h"

// On the loop: starts a change with the request's preconditions, for the name in its path. It fails
// if the change is bound to, which spares a client the sending of its body.
bool changes_begin(Exchange *exchange, NameSpace space, Change *change, Error *error);

// Takes over the exchange: deletes the name in its path, and answers.
void changes_serve_delete(Exchange *exchange, NameSpace space);

// Makes it the answer's ETag.
void changes_set_revision(Exchange *exchange, Checksum revision);
