// AMX's tile instructions. Tile numbers must be literal digits.
//
// In assembly, because gcc 12's intrinsics do not tell the compiler which memory they touch.
#pragma once

#include "compute/cpu/isa/avx512.h"

#define TILES_CONFIGURE(config) __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory")
#define TILES_READ_CONFIG(config) __asm__ volatile("sttilecfg (%0)" : : "r"(config) : "memory")

#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define TILE_LOAD(tile, rows, stride)                                                              \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #tile                                              \
                     :                                                                             \
                     : "r"(rows), "r"((size_t)(stride))                                            \
                     : "memory")
#define TILE_STORE(tile, rows, stride)                                                             \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1)"                                          \
                     :                                                                             \
                     : "r"(rows), "r"((size_t)(stride))                                            \
                     : "memory")

// sums += a * b: signed bytes by unsigned ones, or bf16 by bf16.
#define TILE_DOT_BYTES(sums, a, b)                                                                 \
    __asm__ volatile("tdpbsud %%tmm" #b ", %%tmm" #a ", %%tmm" #sums : :)
#define TILE_DOT_BF16(sums, a, b)                                                                  \
    __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums : :)
