// Compares If-Match and If-None-Match with a name's revision, as RFC 9110 has it.
#include "server/store/change.h"

// A revision may also come without its quotes, as listings give it.
static bool lists(const char *header, const char *revision, bool weak_counts) {
    for (const char *tag = header; *(tag += strspn(tag, ", \t"));) {
        size_t length = strcspn(tag, ", \t");
        const char *start = weak_counts && strncmp(tag, "W/", 2) == 0 ? tag + 2 : tag;
        size_t quotes = *start == '"' && tag[length - 1] == '"';
        if ((length == 1 && *tag == '*') ||
            (*revision && start + HEX_DIGITS + 2 * quotes == tag + length &&
             memcmp(start + quotes, revision, HEX_DIGITS) == 0))
            return true;
        tag += length;
    }
    return false;
}

bool precondition_check(const Precondition *precondition, const Snapshot *snapshot, Error *error) {
    const char *name = precondition->name, *match = precondition->if_match;
    if (!match && !precondition->if_none_match)
        return true;
    const Holding *holding = snapshot_find(snapshot, precondition->space, name);
    const BundleMember *member =
        precondition->space == TENSOR_NAMES ? snapshot_find_member(snapshot, name) : NULL;
    if (!holding)
        return !match || fail(error, ERROR_PRECONDITION_FAILED, "If-Match",
                              "nothing is stored as \"%.140s\", so If-Match does not hold", name);
    HexText revision = {0};
    if (!holding->damage)
        revision = hex_text(member ? member->digest.revision : holding->revision);
    const char *failed = NULL;
    if (match && !lists(match, revision.text, false))
        failed = "If-Match";
    else if (precondition->if_none_match && lists(precondition->if_none_match, revision.text, true))
        failed = "If-None-Match";
    return !failed ||
           fail(error, ERROR_PRECONDITION_FAILED, failed, "\"%.140s\" %s%s, so %s does not hold",
                name, holding->damage ? "is damaged" : "has the revision ", revision.text, failed);
}
