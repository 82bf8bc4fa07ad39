// Tells a full or read-only disk, and a want of descriptors, from other trouble.
#include "server/store/failure.h"

#include <errno.h>
#include <string.h>

void report_errno(Error *error, const char *action) {
    int number = errno;
    char text[128];
    const char *reason = strerror_r(number, text, sizeof text);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG || number == ENOMEM)
        error_set(error, ERROR_NO_ROOM, NULL, "cannot %s: %s; delete something, or add space",
                  action, reason);
    else if (number == EMFILE || number == ENFILE)
        error_set(error, ERROR_QUEUE_FULL, NULL,
                  "cannot %s: %s; try again, or raise the limit on open files", action, reason);
    else
        error_set(error, number == EROFS || number == EACCES ? ERROR_READ_ONLY : ERROR_INTERNAL,
                  NULL, "cannot %s: %s", action, reason);
}
