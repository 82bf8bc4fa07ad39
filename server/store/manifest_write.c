// Adds lines to the manifest, and writes it anew.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "server/store/failure.h"
#include "server/store/manifest.h"

// Room that is kept past the end, so that a full disk still takes the line of a DELETE.
enum { SPARE_BYTES = 16 << 10 };

enum { BATCH_BYTES = 32 << 10 };

TransitName transit_name(const StoredFile *file) {
    TransitName name;
    snprintf(name.text, sizeof name.text, DRAFT_PREFIX "%s-%s", hex_text(file->checksum).text,
             file->name.text);
    return name;
}

void manifest_close(ManifestWriter *writer) {
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    writer->descriptor = -1;
}

static void keep_room(const ManifestWriter *writer) {
    fallocate(writer->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)writer->end.size, SPARE_BYTES);
}

void manifest_resume(ManifestWriter *writer, const Directory *directory, ManifestEnd end) {
    manifest_close(writer);
    *writer =
        (ManifestWriter){openat(directory->descriptor, MANIFEST_FILE, O_WRONLY | O_CLOEXEC), end};
    keep_room(writer);
}

void manifest_add_record(Buffer *line, NameSpace space, const char *name, const Holding *holding) {
    buffer_printf(line, "%s %s %s", NAME_SPACE_WORDS[space], name,
                  hex_text(holding ? holding->generation : 0).text);
    for (size_t i = 0; holding && i < holding->file_count; i++)
        if (holding->files[i].checksum)
            buffer_printf(line, " %s %s", holding->files[i].name.text,
                          hex_text(holding->files[i].checksum).text);
    buffer_append_text(line, ";");
}

// Ends the line that starts at `start`.
static void end_line(Buffer *text, size_t start, size_t records, ManifestEnd *end) {
    end->checksum =
        checksum_add(end->checksum, text->size ? text->bytes + start : "", text->size - start);
    buffer_printf(text, "%s\n", hex_text(end->checksum).text);
    end->size += text->size - start;
    end->records += records;
}

bool manifest_append(ManifestWriter *writer, Directory *directory, Buffer *line, size_t records,
                     Error *error) {
    ManifestEnd end = writer->end;
    end_line(line, 0, records, &end);
    if (line->failed)
        return fail_out_of_memory(error);
    Draft file = {.descriptor = writer->descriptor, .size = writer->end.size};
    bool written = draft_write(&file, line->bytes, line->size, error);
    if (written &&
        (fdatasync(writer->descriptor) == 0 || fail_errno(error, "flush the manifest"))) {
        writer->end = end;
        keep_room(writer);
        return true;
    }
    // A part of a line does not count, and the next one overwrites it.
    if (file.size > writer->end.size &&
        (ftruncate(writer->descriptor, (off_t)writer->end.size) != 0 || written))
        directory_give_up(directory);
    return false;
}

typedef struct {
    Draft draft;
    Buffer text;
    ManifestEnd end;
    Error *error;
} Rewrite;

static bool write_batch(Rewrite *rewrite) {
    size_t size = rewrite->text.size;
    rewrite->text.size = 0;
    return rewrite->text.failed
               ? fail_out_of_memory(rewrite->error)
               : draft_write(&rewrite->draft, rewrite->text.bytes, size, rewrite->error);
}

static bool add_holding(void *context, const Holding *holding) {
    Rewrite *rewrite = context;
    size_t start = rewrite->text.size;
    manifest_add_record(&rewrite->text, holding->space, holding->name, holding);
    end_line(&rewrite->text, start, 1, &rewrite->end);
    return rewrite->text.size < BATCH_BYTES || write_batch(rewrite);
}

bool manifest_rewrite(ManifestWriter *writer, Directory *directory, const Snapshot *snapshot,
                      Error *error) {
    Rewrite rewrite = {.error = error};
    end_line(&rewrite.text, 0, 0, &rewrite.end); // so that no manifest is ever empty
    bool renamed = draft_open(&rewrite.draft, directory->descriptor, error) &&
                   tree_each(snapshot->names[TENSOR_NAMES], NULL, add_holding, &rewrite) &&
                   tree_each(snapshot->names[MODEL_NAMES], NULL, add_holding, &rewrite) &&
                   write_batch(&rewrite) && draft_finish(&rewrite.draft, error) &&
                   directory_rename(directory, rewrite.draft.name, MANIFEST_FILE, error);
    if (renamed) {
        *rewrite.draft.name = '\0';
        manifest_resume(writer, directory, rewrite.end);
    }
    draft_close(&rewrite.draft);
    buffer_clear(&rewrite.text);
    return renamed && (writer->descriptor >= 0 || fail_errno(error, "open " MANIFEST_FILE)) &&
           directory_flush(directory, error);
}
