// Serves the page for people.
#include "proto/embed.h"
#include "server/routes/routes.h"

EMBED(PAGE_HTML, "server/page/index.html");

void get_page(Exchange *exchange) {
    buffer_append_text(&exchange->reply, PAGE_HTML);
    exchange->content_type = "text/html; charset=utf-8";
    exchange_answer(exchange);
}
