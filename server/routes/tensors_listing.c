// Writes the summaries of stored tensors. The first one tells whether the answer is a list.
#include "server/routes/tensors_listing.h"

#include <string.h>

#include "proto/v1/reply.h"

static void open_list(const Listing *listing) {
    if (listing->name)
        buffer_open_named(listing->out, listing->name);
    buffer_append_text(listing->out, listing->name ? ",\"tensors\":[" : "{\"tensors\":[");
}

void listing_add(void *listing, const char *name, const Tensor *tensor) {
    Listing *list = listing;
    list->is_lone = list->name && strcmp(name, list->name) == 0;
    if (list->count++ > 0)
        buffer_append_text(list->out, ",");
    else if (!list->is_lone)
        open_list(list);
    reply_write_tensor_summary(list->out, name, tensor);
}

void listing_end(Listing *listing) {
    if (listing->count == 0)
        open_list(listing);
    buffer_append_text(listing->out, listing->is_lone ? "\n" : "]}\n");
}
