// Writes every program for an Intel GPU into the working directory, for an offline compiler, and
// prints its options. The argument is the size of a sub-group.
#include <stdio.h>
#include <stdlib.h>

#include "compute/opencl/programs.h"
#include "compute/opencl/variants.h"

static void write_source(const char *name, ProgramKind kind, const char *definitions) {
    char *source = program_source(kind, definitions, false);
    FILE *file = fopen(name, "w");
    if (!source || !file || fputs(source, file) < 0 || fclose(file))
        exit(EXIT_FAILURE);
    free(source);
}

static void write_variant(const Specialty *specialty) {
    static const char *const BODIES[] = {"portable", "intel", "narrow"};
    char definitions[DEFINITIONS_SIZE], name[80];
    specialty_define(specialty, definitions);
    snprintf(name, sizeof name, "%s-%d-%s-%u-%u.cl", BODIES[specialty->body], specialty->family,
             dtype_name(specialty->row_dtype), specialty->bits, specialty->block);
    write_source(name, PROGRAM_MULTIPLY, definitions);
}

int main(int count, char **arguments) {
    if (count != 2)
        return EXIT_FAILURE;
    cl.traits = (DeviceTraits){.is_gpu = true,
                               .divides_exactly = true,
                               .matrix_lanes = (unsigned)strtoul(arguments[1], NULL, 10),
                               .prelude = ""};
    write_source("general.cl", PROGRAM_GENERAL, "");
    write_source("quick.cl", PROGRAM_QUICK, "");
    for (int body = BODY_PORTABLE; body <= BODY_INTEL_NARROW; body++) {
        Specialty all[MAX_GENERAL_VARIANTS];
        for (Specialty *each = all, *end = all + specialties_of(body, all); each < end; each++) {
            write_variant(each);
            each->block = 128;
            if (each->bits && body != BODY_PORTABLE)
                write_variant(each);
        }
    }
    puts(program_options(false));
    return EXIT_SUCCESS;
}
