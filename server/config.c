// One table of settings drives the flags, the variables and the help.
#include "server/config.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compute/base/checked.h"
#include "proto/text/nearest.h"
#include "server/schedule/loop.h"

typedef struct Setting Setting;

// `origin` is the flag or variable that gave the text, for messages.
typedef struct {
    const Setting *setting;
    const char *origin, *text;
} Assignment;

struct Setting {
    const char *flag;
    const char *placeholder; // NULL: a switch, which needs no value
    bool (*parse)(const Assignment *, void *target, Error *);
    size_t offset;
    const char *fallback; // NULL: the field stays zero
    const char *help;
    size_t low, high; // of numbers
    bool flag_only;   // it has no variable
};

static bool refuse(const Assignment *given, const char *expected, Error *error) {
    return fail(error, ERROR_INVALID_VALUE, given->origin, "%s is \"%.100s\", but must be %s",
                given->origin, given->text, expected);
}

// Returns what follows the digits, or NULL without any. The value sticks at SIZE_MAX.
static const char *read_digits(const char *text, size_t *value) {
    const char *end = text;
    for (*value = 0; isdigit((unsigned char)*end); end++)
        *value = size_add(size_mul(*value, 10), (size_t)(*end - '0'));
    return end == text ? NULL : end;
}

static bool parse_count(const Assignment *given, void *target, Error *error) {
    size_t *value = target, low = given->setting->low, high = given->setting->high;
    const char *end = read_digits(given->text, value);
    if (end && !*end && *value >= low && *value <= high)
        return true;
    char expected[80];
    snprintf(expected, sizeof expected, "a whole number from %zu to %zu", low, high);
    return refuse(given, expected, error);
}

// Takes 256M, 256MB, 256Mi and 256MiB alike, all as powers of 1024.
static bool parse_size(const Assignment *given, void *target, Error *error) {
    static const char UNITS[] = "KMGT";
    size_t *value = target;
    const char *end = read_digits(given->text, value);
    const char *unit = end && *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        *value = size_mul(*value, (size_t)1024 << 10 * (unit - UNITS));
        end += end[1] == 'i' ? 2 : 1;
    }
    if (end && (!*end || strcasecmp(end, "B") == 0) && *value > 0 && *value < SIZE_MAX)
        return true;
    return refuse(given, "a positive whole size such as 65536, 512K, 256M or 2G", error);
}

static bool parse_address(const Assignment *given, void *target, Error *error) {
    const char *expected = "HOST:PORT, such as 127.0.0.1:8000, 0.0.0.0:8000 or [::1]:8000";
    const char *host = given->text, *colon = strrchr(host, ':');
    size_t port = 0;
    const char *end = colon ? read_digits(colon + 1, &port) : NULL;
    if (!end || *end || port > UINT16_MAX)
        return refuse(given, expected, error);

    size_t length = (size_t)(colon - host);
    bool bracketed = length >= 2 && host[0] == '[' && host[length - 1] == ']';
    if (bracketed) {
        host++;
        length -= 2;
    }
    Address *address = target;
    if (length == 0 || length >= sizeof address->host || (!bracketed && memchr(host, ':', length)))
        return refuse(given, expected, error);
    snprintf(address->host, sizeof address->host, "%.*s", (int)length, host);
    address->port = (uint16_t)port;
    return true;
}

static int find_word(const char *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)i;
    return -1;
}

static bool parse_switch(const Assignment *given, void *target, Error *error) {
    static const char *const WORDS[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    int index = find_word(given->text, WORDS, COUNT_OF(WORDS));
    *(bool *)target = index % 2 == 1;
    return index >= 0 || refuse(given, "true or false", error);
}

static bool parse_device(const Assignment *given, void *target, Error *error) {
    int index = find_word(given->text, DEVICE_NAMES, DEVICE_COUNT);
    *(Device *)target = (Device)index;
    return index >= 0 || refuse(given, "auto, cpu, cuda or opencl", error);
}

static bool parse_log_format(const Assignment *given, void *target, Error *error) {
    static const char *const WORDS[] = {[LOG_TEXT] = "text", [LOG_JSON] = "json"};
    int index = find_word(given->text, WORDS, COUNT_OF(WORDS));
    *(LogFormat *)target = (LogFormat)index;
    return index >= 0 || refuse(given, "text or json", error);
}

// Only the engine knows the names, so it checks them.
static bool parse_isa(const Assignment *given, void *target, Error *error) {
    *(const char **)target = strcmp(given->text, "auto") == 0 ? NULL : given->text;
    return *given->text || refuse(given, "auto or the name of an instruction set", error);
}

static bool parse_path(const Assignment *given, void *target, Error *error) {
    *(const char **)target = given->text;
    return *given->text || refuse(given, "a path", error);
}

// The flag may be repeated. The variable cannot, so it has semicolons between its models.
static bool parse_models(const Assignment *given, void *target, Error *error) {
    WordList *list = target;
    bool is_flag = given->origin == given->setting->flag;
    const char *text = given->text;
    while (*(text += strspn(text, is_flag ? "" : "; \n"))) {
        if (list->count == MAX_NAMED_MODELS)
            return fail(error, ERROR_INVALID_VALUE, given->origin, "%s names more than %d models",
                        given->origin, MAX_NAMED_MODELS);
        Word *word = &list->words[list->count++];
        *word = (Word){text, strcspn(text, is_flag ? "" : ";")};
        text += word->length;
        while (!is_flag && isspace((unsigned char)word->text[word->length - 1]) && word->length > 1)
            word->length--;
    }
    return *given->text || refuse(given, "an .onnx file, a folder or an id of the hub", error);
}

// It may hold a password, so it is never quoted.
static bool parse_database(const Assignment *given, void *target, Error *error) {
    const char *url = *(const char **)target = given->text;
    return strstr(url, "postgresql://") == url || strstr(url, "postgres://") == url ||
           fail(error, ERROR_INVALID_VALUE, given->origin,
                "%s must be a URL such as postgresql://USER@HOST/DATABASE", given->origin);
}

static bool parse_origins(const Assignment *given, void *target, Error *error) {
    *(const char **)target = given->text;
    regex_t list;
    if (regcomp(&list, "^(https?://[][a-z0-9._:-]+/?(, *|$))+$", REG_EXTENDED | REG_ICASE) != 0)
        return fail_out_of_memory(error);
    bool valid = regexec(&list, given->text, 0, NULL, 0) == 0;
    regfree(&list);
    return valid || refuse(given, "origins such as https://a.example,http://b.example:8080", error);
}

enum { MILLION = 1000 * 1000, DAY_S = 24 * 60 * 60 };

#define AT(member) offsetof(Config, member)
static const Setting SETTINGS[] = {
    {"--listen", "HOST:PORT", parse_address, AT(listen), "127.0.0.1:8000",
     .help = "where to serve; port 0 picks a free one"},
    {"--grpc-listen", "HOST:PORT", parse_address, AT(grpc_listen),
     .help = "where to serve KServe's gRPC protocol (default: nowhere)"},
    {"--threads", "N", parse_count, AT(threads), .low = 1, .high = MAX_THREADS,
     .help = "compute threads (default: what CPU affinity and cgroup quota allow)"},
    {"--io-threads", "N", parse_count, AT(io_threads), .low = 1, .high = MAX_LOOPS,
     .help = "threads that serve connections (default: one for every four CPUs)"},
    {"--isa", "NAME", parse_isa, AT(isa), "auto",
     .help = "instruction set; /v1/info lists this CPU's"},
    {"--device", "auto|cpu|cuda|opencl", parse_device, AT(device), "auto",
     .help = "where jobs run"},
    {"--opencl-device", "TEXT", parse_path, AT(opencl_device),
     .help = "a part of the OpenCL device's name (default: the first GPU)"},
    {"--model", "[NAME=]SOURCE", parse_models, AT(models),
     .help = "serve an .onnx file, a folder or a hub id, with any ?OPTIONS; may be repeated"},
    {"--data-dir", "DIR", parse_path, AT(data_dir),
     .help = "where tensors, models and collections are kept (default: in memory only)"},
    {"--database", "URL", parse_database, AT(database),
     .help = "PostgreSQL, for collections that replicas share (default: in --data-dir)"},
    {"--reload-s", "N", parse_count, AT(reload_s), "0", .high = DAY_S,
     .help = "seconds between reloads of data, keys and certificate; 0: only at SIGHUP"},
    {"--ready-when-damaged", NULL, parse_switch, AT(ready_when_damaged),
     .help = "be ready even if a tensor or model could not be loaded"},
    {"--batch-delay-us", "N", parse_count, AT(batch_delay_us), "0", .high = 60UL * MILLION,
     .help = "how long a job waits for others with its stored weights"},
    {"--max-batch-rows", "N", parse_count, AT(max_batch_rows), "256", .low = 1, .high = MILLION,
     .help = "most rows stacked into one product"},
    {"--max-batch-tokens", "N", parse_count, AT(max_batch_tokens), .low = 1, .high = MILLION,
     .help = "most tokens of text that run as one batch (default: 1024, or 16384 with a GPU)"},
    {"--max-body", "SIZE", parse_size, AT(max_body), "256M", .help = "largest request body"},
    {"--max-result", "SIZE", parse_size, AT(max_result), "1G", .help = "largest result"},
    {"--max-memory", "SIZE", parse_size, AT(max_memory),
     .help = "most memory for tensors, bodies and results (default: 80% of what there is)"},
    {"--max-queue", "N", parse_count, AT(max_queue), "1024", .low = 1, .high = MILLION,
     .help = "most jobs waiting or running; more get 503"},
    {"--max-connections", "N", parse_count, AT(max_connections), .low = 1, .high = MILLION,
     .help = "most open connections (default: what a tenth of the memory holds)"},
    {"--upload-timeout-ms", "N", parse_count, AT(upload_timeout_ms), "30000", .low = 1,
     .high = 1000UL * DAY_S, .help = "time to send a body; each MiB that arrives adds a second"},
    {"--download-timeout-ms", "N", parse_count, AT(download_timeout_ms), "30000", .low = 1,
     .high = 1000UL * DAY_S, .help = "time to read an answer; each MiB of it adds a second"},
    {"--idle-timeout-s", "N", parse_count, AT(idle_timeout_s), "75", .low = 1, .high = DAY_S,
     .help = "longest silence, and time to send a request's headers"},
    {"--api-key-file", "FILE", parse_path, AT(api_key_file),
     .help = "lines of KEY [NAME [ROLE]]; all but probes then need Authorization: Bearer KEY"},
    {"--read-only", NULL, parse_switch, AT(read_only),
     .help = "refuse every change to tensors and models"},
    {"--tls-cert", "FILE", parse_path, AT(tls_cert),
     .help = "serve HTTPS with this PEM certificate chain"},
    {"--tls-key", "FILE", parse_path, AT(tls_key), .help = "the certificate's PEM private key"},
    {"--allow-origin", "LIST", parse_origins, AT(allow_origin),
     .help = "origins, with commas between, whose pages count as the server's own"},
    {"--log-format", "text|json", parse_log_format, AT(log_format), "text",
     .help = "form of the log on standard error"},
    {"--access-log", NULL, parse_switch, AT(access_log), .help = "log every request"},
    {"--slow-request-ms", "N", parse_count, AT(slow_request_ms), .low = 1, .high = 1000UL * DAY_S,
     .help = "log only the requests that take this long or longer"},
    {"--health-check", NULL, parse_switch, AT(health_check), .flag_only = true,
     .help = "ask the gemmd at --listen if it is ready, and exit with 0 or 1"},
    {"--verify", NULL, parse_switch, AT(verify), .flag_only = true,
     .help = "check every checksum in --data-dir, and exit with 0 or 1"},
    {"--help", NULL, parse_switch, AT(help), .help = "print this text", .flag_only = true},
    {"--version", NULL, parse_switch, AT(version), .help = "print the version", .flag_only = true},
};

enum { SETTING_COUNT = COUNT_OF(SETTINGS), NAME_SIZE = 64 };

static bool assign(Config *config, Assignment given, Error *error) {
    return given.setting->parse(&given, (char *)config + given.setting->offset, error);
}

static const char VARIABLE_PREFIX[] = "GEMMD_";

VariableName config_variable(const char *flag) {
    VariableName name;
    snprintf(name.text, sizeof name.text, "%s%s", VARIABLE_PREFIX, flag + strlen("--"));
    for (char *letter = name.text; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper(*letter));
    return name;
}

// An empty variable counts as unset, as templates often leave them so.
static bool read_variable(Config *config, const Setting *setting, char *const *environment,
                          Error *error) {
    VariableName variable = config_variable(setting->flag);
    const char *name = variable.text;
    size_t length = strlen(name);
    for (char *const *entry = environment; *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=' && (*entry)[length + 1])
            return assign(config, (Assignment){setting, name, *entry + length + 1}, error);
    return true;
}

// `word` is a flag or variable without its prefix. Other servers take the address in two parts.
static const char *nearest_flag(const char *word) {
    static const char *const FOR_LISTEN[] = {"port", "p", "host", "bind", "address"};
    if (find_word(word, FOR_LISTEN, COUNT_OF(FOR_LISTEN)) >= 0)
        return "--listen";
    const char *words[SETTING_COUNT];
    for (size_t i = 0; i < SETTING_COUNT; i++)
        words[i] = SETTINGS[i].flag + strlen("--");
    const char *nearest = nearest_name(word, words, SETTING_COUNT);
    return nearest ? nearest - strlen("--") : NULL;
}

static const Setting *find_setting(const char *argument, Error *error) {
    char flag[NAME_SIZE];
    snprintf(flag, sizeof flag, "%.*s", (int)strcspn(argument, "=:"), argument);
    const char *wanted = strcmp(flag, "-h") == 0 ? "--help" : flag;
    for (const Setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (strcmp(wanted, setting->flag) == 0)
            return setting;
    const char *nearest = nearest_flag(flag + strspn(flag, "-"));
    if (*flag == '-')
        error_set(error, ERROR_UNKNOWN_FIELD, flag, "%s is not a flag; %s%s", flag,
                  nearest ? "the nearest is " : "--help lists them", nearest ? nearest : "");
    else
        error_set(error, ERROR_UNKNOWN_FIELD, flag,
                  "%s is not a flag, and gemmd takes nothing else; a switch stands alone, a model "
                  "follows --model, and a file is sent once it runs, with `curl -T FILE "
                  "URL/v1/tensors/NAME`",
                  flag);
    return NULL;
}

static bool read_flags(Config *config, char *const *arguments, bool *given, Error *error) {
    while (*arguments) {
        const char *argument = *arguments++, *equals = strchr(argument, '=');
        const Setting *setting = find_setting(argument, error);
        if (!setting)
            return false;
        const char *text = equals ? equals + 1 : "true";
        if (!equals && setting->placeholder) {
            text = *arguments++;
            if (!text || strncmp(text, "--", 2) == 0)
                return fail(error, ERROR_MISSING_FIELD, setting->flag, "%s needs a value: %s %s",
                            setting->flag, setting->flag, setting->placeholder);
        }
        if (!assign(config, (Assignment){setting, setting->flag, text}, error))
            return false;
        given[setting - SETTINGS] = true;
    }
    return true;
}

bool config_read(Config *config, char *const *arguments, char *const *environment, Error *error) {
    *config = (Config){0};
    bool given[SETTING_COUNT] = {false};
    if (!read_flags(config, arguments, given, error))
        return false;
    // A bad variable must not hide the help that explains it.
    if (config->help || config->version)
        return true;
    for (const Setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++) {
        if (given[setting - SETTINGS] || setting->flag_only)
            continue;
        Assignment fallback = {setting, setting->flag, setting->fallback};
        if ((fallback.text && !assign(config, fallback, error)) ||
            !read_variable(config, setting, environment, error))
            return false;
    }
    if (config->verify && !config->data_dir)
        return fail(error, ERROR_MISSING_FIELD, "--data-dir", "--verify needs --data-dir DIR");
    return !config->tls_cert == !config->tls_key ||
           fail(error, ERROR_MISSING_FIELD, config->tls_cert ? "--tls-key" : "--tls-cert",
                "--tls-cert and --tls-key go together; give both, even if they are one file");
}

// Kubernetes sets GEMMD_PORT=tcp://..., GEMMD_PORT_8000_TCP and GEMMD_SERVICE_HOST for a Service
// named gemmd, and clients keep the server's address in GEMMD_URL.
static bool is_for_others(const char *entry) {
    return strstr(entry, "://") || strstr(entry, "_PORT_") || strstr(entry, "_SERVICE_");
}

void config_warn_of_strays(char *const *environment, const Log *log) {
    for (char *const *entry = environment; *entry; entry++) {
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0 || is_for_others(*entry))
            continue;
        char name[NAME_SIZE], reason[2 * NAME_SIZE];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *flag = nearest_flag(name + strlen(VARIABLE_PREFIX));
        VariableName nearest = flag ? config_variable(flag) : (VariableName){""};
        snprintf(reason, sizeof reason, "it is not a setting%s%s", flag ? "; the nearest is " : "",
                 nearest.text);
        if (strcmp(name, nearest.text) != 0)
            LOG(log, LOG_WARNING, "ignored", {"variable", .text = name},
                {"reason", .text = reason});
    }
}

void config_print_help(FILE *out) {
    fputs("Usage: gemmd [FLAG]...\n\nServes models and matrix products over HTTP and gRPC.\n\n",
          out);
    for (const Setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++) {
        char usage[NAME_SIZE];
        snprintf(usage, sizeof usage, "%s %s", setting->flag,
                 setting->placeholder ? setting->placeholder : "");
        fprintf(out, "  %-23s  %s", usage, setting->help);
        if (setting->fallback)
            fprintf(out, " (default: %s)", setting->fallback);
        fputc('\n', out);
    }
    fputs("\nEach setting is also a variable: --max-body is GEMMD_MAX_BODY. The flag wins.\n"
          "A SIZE is in bytes, or ends in K, M, G or T (powers of 1024).\n",
          out);
}
