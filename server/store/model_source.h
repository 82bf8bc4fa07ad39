// What a stored model is made from, and how that is kept.
#pragma once

#include "server/store/holding.h"

typedef struct {
    const char *name;
    Source contents; // where it lends its bytes, the model may go on using them
    bool mapped;     // they lie in a shared mapping, whose pages may be given back
} ModelFile;

typedef struct {
    ModelKind kind;
    const char *options; // as in a query, and empty for a list of steps
    const ModelFile *files;
    size_t file_count; // a list of steps has one
} ModelSource;

// Makes the model that is served. NULL on failure. It is called off the loop.
typedef Model *BuildModel(const char *name, const ModelSource *source, const Catalog *catalog,
                          size_t max_value_bytes, Error *error);

// For the files of store/

// An unfinished bundle of the files and options. It copies those that do not lend their bytes.
Bundle *model_source_pack(const char *name, const ModelSource *source, Error *error);

// Builds the model of a holding from its bundle.
Model *model_source_build(const Holding *holding, BuildModel *build, const Catalog *catalog,
                          size_t max_value_bytes, Error *error);

// Of a finished bundle.
Checksum model_source_revision(const Bundle *bundle);

// A file of steps is a model's text with a first member "checksum", which hand-placed ones may
// lack.
bool steps_file_write(Body text, int directory, Draft *draft, Error *error);

// A finished bundle of the file. Fails if the file carries another checksum than the one it gives.
Bundle *steps_file_read(const char *name, const Source *file, Checksum *checksum, Error *error);
