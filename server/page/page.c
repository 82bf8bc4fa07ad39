// Serves the page for people: the files beside this one, joined into one response.
#include <gnutls/crypto.h>
#include <stdio.h>

#include "compute/base/embed.h"
#include "proto/base64/base64.h"
#include "server/routes/routes.h"

EMBED(PAGE_HTML, "server/page/index.html");
EMBED(PAGE_STYLE, "server/page/style.css");
EMBED(PAGE_VIEW, "server/page/view.js");
EMBED(PAGE_API, "server/page/api.js");
EMBED(PAGE_METRICS, "server/page/metrics.js");
EMBED(PAGE_PLOTS, "server/page/plots.js");
EMBED(PAGE_EXAMPLES, "server/page/examples.js");
EMBED(PAGE_REQUEST, "server/page/request.js");
EMBED(PAGE_TRIALS, "server/page/trials.js");
EMBED(PAGE_DETAILS, "server/page/details.js");
EMBED(PAGE_SUBJECTS, "server/page/subjects.js");
EMBED(PAGE_STORED, "server/page/stored.js");
EMBED(PAGE_UPLOAD, "server/page/upload.js");
EMBED(PAGE_MAIN, "server/page/main.js");

static const char *const STYLES[] = {PAGE_STYLE, NULL};
// They become one module, so they share their names. main.js starts it and must be last.
static const char *const SCRIPTS[] = {PAGE_VIEW,     PAGE_API,     PAGE_METRICS, PAGE_PLOTS,
                                      PAGE_EXAMPLES, PAGE_REQUEST, PAGE_TRIALS,  PAGE_DETAILS,
                                      PAGE_SUBJECTS, PAGE_STORED,  PAGE_UPLOAD,  PAGE_MAIN,
                                      NULL};

enum { SHA256_SIZE = 32, POLICY_SIZE = 512 };

typedef struct {
    char base64[2 * SHA256_SIZE];
} Hash;

// Copies the markup as far as `end_tag`, then appends the files and hashes them.
static bool fill_element(Exchange *exchange, const char **markup, const char *end_tag,
                         const char *const *files, Hash *hash) {
    Buffer *out = &exchange->reply;
    const char *end = strstr(*markup, end_tag);
    buffer_append(out, *markup, (size_t)(end - *markup));
    *markup = end;
    size_t start = out->size;
    for (; *files; files++)
        buffer_append_text(out, *files);
    uint8_t digest[SHA256_SIZE];
    if (out->failed ||
        gnutls_hash_fast(GNUTLS_DIG_SHA256, out->bytes + start, out->size - start, digest) < 0)
        return fail_out_of_memory(&exchange->error);
    base64_encode(digest, sizeof digest, hash->base64);
    return true;
}

// Only this style and script may run, and they can reach only this server and write no HTML.
static void add_policy(Exchange *exchange, const Hash *style, const Hash *script) {
    static _Thread_local char policy[POLICY_SIZE]; // the same for every exchange
    snprintf(policy, sizeof policy,
             "default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; "
             "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
             "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
             style->base64, script->base64);
    exchange_add_header(exchange, "Content-Security-Policy", policy);
}

void get_page(Exchange *exchange) {
    const char *markup = PAGE_HTML;
    Hash style = {0}, script = {0};
    if (fill_element(exchange, &markup, "</style>", STYLES, &style) &&
        fill_element(exchange, &markup, "</script>", SCRIPTS, &script)) {
        buffer_append_text(&exchange->reply, markup);
        add_policy(exchange, &style, &script);
        exchange->content_type = "text/html; charset=utf-8";
    }
    exchange_answer(exchange);
}
