// Downloads one file into its blob: under the blob's lock, from where an earlier try ended, and
// checked before anyone can see it.
#include "server/hub/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compute/base/clock.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, PROGRESS_SECONDS = 2 };

typedef struct {
    const HubRepository *repository;
    const char *name;
    Path url;
    WebAnswer facts; // the file's etag and size
    int file;
    uint64_t held;   // bytes in `file`
    bool has_begun;  // the body of this answer
    int disk_errno;  // 0 unless a write failed
    uint64_t logged; // when
    Error *error;
} Download;

static bool blame_cache(const Download *download, int cause) {
    return fail(download->error, ERROR_NO_ROOM, NULL,
                "cannot put %s into the cache in %s: %s; HF_HOME chooses another place",
                download->name, download->repository->settings.cache, strerror(cause));
}

static bool has_hash(const WebAnswer *facts) {
    return is_hex_digest(facts->etag, SHA1_DIGITS) || is_hex_digest(facts->etag, SHA256_DIGITS);
}

static bool ask_facts(Download *download) {
    const HubRepository *repository = download->repository;
    WebRequest request = {.url = download->url.text,
                          .seconds = repository->settings.answer_seconds};
    WebAnswer *facts = &download->facts;
    for (int tries = 1; !web_ask(repository->web, &request, facts); tries++) {
        if (!remote_will_retry(repository, facts, tries)) {
            remote_report(repository, download->name, facts, download->error);
            return false;
        }
    }
    // The etag becomes the name of a file.
    return (cache_accepts_name(facts->etag) && !strchr(facts->etag, '/') &&
            (facts->size != UNKNOWN_SIZE || has_hash(facts))) ||
           fail(download->error, ERROR_INVALID_DATA, NULL,
                "%s gives no usable ETag and size for %s; check HF_ENDPOINT",
                repository->settings.endpoint, download->name);
}

static void log_progress(Download *download, const char *event) {
    uint64_t size = download->facts.size;
    LOG(download->repository->log, LOG_INFO, event, {"model", .text = download->repository->model},
        {"file", .text = download->name}, {"bytes", .number = download->held},
        {size == UNKNOWN_SIZE ? NULL : "of", .number = size});
    download->logged = clock_now();
}

static void start_over(Download *download) {
    download->held = 0;
    if (ftruncate(download->file, 0) != 0)
        download->disk_errno = errno;
}

static bool take_bytes(void *context, const WebAnswer *answer, const char *bytes, size_t size) {
    enum { PARTIAL_CONTENT = 206 };
    Download *download = context;
    if (!download->has_begun && answer->status != PARTIAL_CONTENT)
        start_over(download);
    download->has_begun = true;
    for (size_t done = 0; done < size && !download->disk_errno;) {
        ssize_t written = pwrite(download->file, bytes + done, size - done, download->held);
        if (written < 0) {
            download->disk_errno = errno;
            break;
        }
        done += written;
        download->held += written;
    }
    if (clock_now() - download->logged > PROGRESS_SECONDS * NS_PER_S)
        log_progress(download, "downloading");
    return !download->disk_errno && download->held <= download->facts.size;
}

// A large file's etag is its SHA-256, and any other's is git's hash of it.
static bool matches_hash(const Download *download) {
    const char *etag = download->facts.etag;
    bool is_git = strlen(etag) == SHA1_DIGITS;
    char block[1 << 16];
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, is_git ? GNUTLS_DIG_SHA1 : GNUTLS_DIG_SHA256) != 0)
        return false;
    if (is_git)
        gnutls_hash(hash, block,
                    sprintf(block, "blob %llu", (unsigned long long)download->held) + 1);
    ssize_t size;
    for (off_t at = 0; (size = pread(download->file, block, sizeof block, at)) > 0; at += size)
        gnutls_hash(hash, block, size);
    unsigned char digest[SHA256_DIGITS / 2];
    gnutls_hash_deinit(hash, digest);
    for (size_t i = 0; i < strlen(etag) / 2; i++)
        sprintf(block + 2 * i, "%02x", digest[i]);
    return strcmp(block, etag) == 0;
}

static bool is_intact(const Download *download) {
    const WebAnswer *facts = &download->facts;
    return (facts->size == UNKNOWN_SIZE || facts->size == download->held) &&
           (!has_hash(facts) || matches_hash(download));
}

// Until the bytes end, be they right or wrong. A try that gets further than any before is free.
static bool transfer(Download *download) {
    enum { RANGE_NOT_SATISFIABLE = 416 };
    uint64_t furthest = download->held;
    for (int tries = 1; download->held < download->facts.size; tries++) {
        WebRequest request = {download->url.text, 0, download->held, take_bytes, download};
        WebAnswer answer;
        download->has_begun = false;
        bool ended = web_ask(download->repository->web, &request, &answer);
        if (download->disk_errno)
            return blame_cache(download, download->disk_errno);
        if (ended || download->held >= download->facts.size ||
            answer.status == RANGE_NOT_SATISFIABLE)
            break;
        if (download->held > furthest) {
            furthest = download->held;
            tries = 1;
        }
        if (!remote_will_retry(download->repository, &answer, tries)) {
            remote_report(download->repository, download->name, &answer, download->error);
            return false;
        }
    }
    return true;
}

// The fault may lie in the bytes that an earlier run left, so a damaged file gets a second try.
static bool fill(Download *download, const Path *draft) {
    for (int tries = 0; tries < 2; tries++) {
        log_progress(download, "downloading");
        if (!transfer(download))
            return false;
        if (is_intact(download))
            return true;
        start_over(download);
    }
    unlink(draft->text);
    return fail(download->error, ERROR_INVALID_DATA, NULL,
                "%s of %s arrived damaged twice: its size or hash is not what the hub states",
                download->name, download->repository->model);
}

static bool make_blob(Download *download) {
    Path blob = cache_blob(&download->repository->cache, download->facts.etag);
    Path draft = path_of("%s.incomplete", blob.text);
    struct stat status;
    if (stat(blob.text, &status) == 0 &&
        (download->facts.size == UNKNOWN_SIZE || download->facts.size == (uint64_t)status.st_size))
        return true;
    if ((download->file = cache_open_file(draft.text, O_RDWR)) < 0)
        return blame_cache(download, errno);
    download->held = lseek(download->file, 0, SEEK_END);
    bool done = fill(download, &draft) &&
                ((fsync(download->file) == 0 && rename(draft.text, blob.text) == 0) ||
                 blame_cache(download, errno));
    close(download->file);
    if (done)
        log_progress(download, "downloaded");
    return done;
}

bool download_file(const HubRepository *repository, const char *name, Error *error) {
    Download download = {repository, name, remote_url(repository, name), .error = error};
    if (!ask_facts(&download))
        return false;
    const char *etag = download.facts.etag;
    int lock = cache_lock(&repository->cache, etag, false);
    if (lock < 0 && errno == EWOULDBLOCK) {
        LOG(repository->log, LOG_INFO, "download_shared", {"model", .text = repository->model},
            {"file", .text = name});
        lock = cache_lock(&repository->cache, etag, true);
    }
    if (lock < 0)
        return blame_cache(&download, errno);
    bool done = make_blob(&download) &&
                (cache_link(&repository->cache, name, etag) || blame_cache(&download, errno));
    close(lock);
    return done;
}
