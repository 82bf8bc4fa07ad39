// Stands in for the engine's table of ISAs, so that the product tests run the kernels of newer CPUs
// over software models of their instructions.
#include <stdio.h>
#include <string.h>

#include "compute/cpu/isas.h"

typedef void Layer(Kernels *kernels);
Layer scalar_install, avx2_install, avx512bw_install, avx512_install, avx2_vnni_model_install,
    avx512_bf16_model_install, amx_model_install;

// The linker sends calls of isa_table to the second, and gives the first its real body.
const Isa *real_isa_table(void) __asm__("__real_isa_table");
const Isa *modelled_isa_table(void) __asm__("__wrap_isa_table");

static bool runs(const char *name) {
    const Isa *isa = real_isa_table();
    while (strcmp(isa->name, name) != 0)
        isa++;
    return isa->is_supported();
}

static bool runs_avx2(void) {
    return runs("avx2");
}

static bool runs_avx512(void) {
    return runs("avx512");
}

// So that there is an engine to test with on any CPU.
static bool runs_no_model(void) {
    return !runs_avx2();
}

const Isa *modelled_isa_table(void) {
    static const Isa MODELS[] = {
        {"scalar", runs_no_model, {scalar_install}},
        {"avx2_vnni_model", runs_avx2, {avx2_install, avx2_vnni_model_install}},
        {"avx512_bf16_model",
         runs_avx512,
         {avx512bw_install, avx512_install, avx512_bf16_model_install}},
        {"amx_model", runs_avx512, {avx512bw_install, avx512_install, amx_model_install}},
        {0},
    };
    return MODELS;
}

__attribute__((constructor)) static void report_skipped_models(void) {
    __builtin_cpu_init();
    for (const Isa *model = modelled_isa_table() + 1; model->name; model++)
        if (!model->is_supported())
            fprintf(stderr, "SKIPPED: %s, whose other instructions this CPU lacks\n", model->name);
}
