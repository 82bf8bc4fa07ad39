// Loads libcurl when it is first needed. Linked in, its thirty libraries would slow every start,
// and every health check, of a gemmd that downloads nothing.
#include "server/hub/web.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/memory.h"

// Debian's names, which deploy/ has too. This libcurl is built on GnuTLS, as gemmd's TLS is.
#ifndef CURL_LIBRARY
#define CURL_LIBRARY "libcurl-gnutls.so.4"
#endif
#ifndef CERTIFICATES
#define CERTIFICATES "/etc/ssl/certs/ca-certificates.crt"
#endif

#define CURL_FUNCTIONS(X)                                                                          \
    X(global_init) X(easy_init) X(easy_setopt) X(easy_perform) X(easy_strerror) X(easy_cleanup)

#define DECLARE(name) __typeof__(curl_##name) *(name);
static struct {
    CURL_FUNCTIONS(DECLARE)
    char problem[200];
} curl;

static void load_curl(void) {
    void *library = dlopen(CURL_LIBRARY, RTLD_NOW);
    bool loaded = library != NULL;
#define FIND(name) loaded = loaded && (curl.name = dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(FIND)
    CURLcode code = loaded ? curl.global_init(CURL_GLOBAL_DEFAULT) : CURLE_FAILED_INIT;
    if (code != CURLE_OK)
        snprintf(curl.problem, sizeof curl.problem, "%s",
                 loaded ? curl.easy_strerror(code) : dlerror());
}

struct Web {
    CURL *handle;
    char problem[CURL_ERROR_SIZE];
    const WebRequest *request;
    WebAnswer *answer;
    // The hub describes a large file as it redirects to where that is kept.
    bool has_linked_etag, has_linked_size;
};

static bool is_success(const WebAnswer *answer) {
    return answer->status / 100 == 2;
}

static bool needs_no_more(const Web *web) {
    return !web->request->take && web->answer->status / 100 == 3 && web->has_linked_etag &&
           web->has_linked_size;
}

static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static void copy_etag(WebAnswer *answer, const char *value) {
    value += strncmp(value, "W/", 2) == 0 ? 2 : 0;
    value += *value == '"';
    snprintf(answer->etag, sizeof answer->etag, "%.*s", (int)strcspn(value, "\""), value);
}

static size_t take_header(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    Web *web = context;
    WebAnswer *answer = web->answer;
    char line[256];
    snprintf(line, sizeof line, "%.*s", (int)size, bytes);
    line[strcspn(line, "\r\n")] = 0;
    const char *value;
    if (strncmp(line, "HTTP/", 5) == 0) {
        answer->status = strtol(line + strcspn(line, " "), NULL, 10);
    } else if ((value = value_of(line, "X-Error-Code"))) {
        snprintf(answer->hub_error, sizeof answer->hub_error, "%s", value);
    } else if ((value = value_of(line, "X-Linked-Etag"))) {
        copy_etag(answer, value);
        web->has_linked_etag = true;
    } else if ((value = value_of(line, "X-Linked-Size"))) {
        answer->size = strtoull(value, NULL, 10);
        web->has_linked_size = true;
    } else if ((value = value_of(line, "ETag")) && is_success(answer) && !web->has_linked_etag) {
        copy_etag(answer, value);
    } else if ((value = value_of(line, "Content-Length")) && is_success(answer) &&
               !web->has_linked_size) {
        answer->size = strtoull(value, NULL, 10);
    }
    return needs_no_more(web) ? 0 : size;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    const Web *web = context;
    const WebRequest *request = web->request;
    return is_success(web->answer) && request->take(request->context, web->answer, bytes, size)
               ? size
               : 0;
}

// libcurl sends credentials only to the host, port and scheme of the first URL.
static bool set_up(Web *web, const HubSettings *settings) {
    enum { MOST_REDIRECTS = 10 };
    CURL *handle = web->handle;
    const char *certificates = getenv("SSL_CERT_FILE");
    bool is_secure = strncasecmp(settings->endpoint, "https:", 6) == 0;
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, web->problem);
    curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(handle, CURLOPT_HEADERDATA, web);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, web);
    curl.easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); // or a silent name server outlasts the limit
    curl.easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl.easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, settings->answer_seconds);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, settings->stall_seconds);
    curl.easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    // The folder holds the same certificates as the file, and would take as long again to read.
    curl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
    return !curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, is_secure ? "https" : "http,https") &&
           !curl.easy_setopt(handle, CURLOPT_USERAGENT, "gemmd/" GEMMD_VERSION) &&
           !curl.easy_setopt(handle, CURLOPT_CAINFO,
                             certificates && *certificates ? certificates : CERTIFICATES) &&
           !(*settings->token && curl.easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, settings->token));
}

Web *web_open(const HubSettings *settings, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_curl);
    if (curl.problem[0]) {
        error_set(error, ERROR_INTERNAL, NULL,
                  "downloads need libcurl (the package libcurl3-gnutls): %s", curl.problem);
        return NULL;
    }
    Web *web = memory_alloc_zeroed(sizeof *web);
    if (web && (web->handle = curl.easy_init()) && set_up(web, settings))
        return web;
    web_close(web);
    error_set_out_of_memory(error);
    return NULL;
}

void web_close(Web *web) {
    if (web)
        curl.easy_cleanup(web->handle);
    memory_free(web);
}

static bool may_pass(CURLcode code) {
    return code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT &&
           code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
           code != CURLE_TOO_MANY_REDIRECTS;
}

bool web_ask(Web *web, const WebRequest *request, WebAnswer *answer) {
    *answer = (WebAnswer){.size = UNKNOWN_SIZE};
    *web = (Web){.handle = web->handle, .request = request, .answer = answer};
    char range[32];
    snprintf(range, sizeof range, "%llu-", (unsigned long long)request->offset);
    curl.easy_setopt(web->handle, CURLOPT_URL, request->url);
    curl.easy_setopt(web->handle, CURLOPT_RANGE, request->offset ? range : NULL);
    curl.easy_setopt(web->handle, CURLOPT_TIMEOUT, request->seconds);
    curl.easy_setopt(web->handle, request->take ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    CURLcode code = curl.easy_perform(web->handle);
    if (needs_no_more(web) || (code == CURLE_OK && is_success(answer)))
        return true;
    if (answer->status >= 400 || code == CURLE_OK) {
        snprintf(answer->problem, sizeof answer->problem, "the hub answered %ld", answer->status);
        answer->is_worth_retry =
            answer->status >= 500 || answer->status == 408 || answer->status == 429;
    } else {
        snprintf(answer->problem, sizeof answer->problem, "%s",
                 web->problem[0] ? web->problem : curl.easy_strerror(code));
        answer->is_worth_retry = may_pass(code);
    }
    return false;
}
