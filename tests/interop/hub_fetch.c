// Usage: hub-fetch ID FILE...
// Lets the Python tests call server/hub/. A FILE that starts with '?' is optional. Prints the
// folder and then the repository's files, a line each.
#include "server/hub/hub.h"

int main(int count, char **arguments) {
    Log log = {stderr, LOG_TEXT};
    Error error = {.message = "usage: hub-fetch ID FILE..."};
    HubRepository *repository = count > 1 ? hub_open(arguments[1], &log, &error) : NULL;
    bool done = repository != NULL;
    for (int i = 2; done && i < count; i++) {
        bool is_optional = arguments[i][0] == '?';
        done = hub_fetch(repository, arguments[i] + is_optional,
                         is_optional ? HUB_OPTIONAL : HUB_REQUIRED, &error);
    }
    if (done)
        puts(hub_folder(repository));
    else
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; done && i < hub_file_count(repository); i++)
        puts(hub_file_name(repository, i));
    hub_close(repository);
    return !done;
}
