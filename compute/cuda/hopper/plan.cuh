// What the host tells the Hopper kernel.
#pragma once

#include "compute/cuda/hopper/instructions.cuh"

constexpr int TILE_ROWS = 128, WARP_ROWS = 16, CONSUMER_WARPS = TILE_ROWS / WARP_ROWS;
// Four warps issue each wgmma together.
constexpr int GROUP_WARPS = 4, GROUP_ROWS = GROUP_WARPS * WARP_ROWS;
// Registers are dealt by groups of four warps, so the producer has three idle companions.
constexpr int HOPPER_THREADS = (CONSUMER_WARPS + 4) * 32;

struct HopperPlan {
    CUtensorMap a, b, out, other;
    DenseProduct product;
    TileGrid grid; // of a whole cluster's tiles
    int cluster;   // blocks in each: 1 or 2, or as many as K has parts
    int slices;
    bool out_is_mapped; // TMA can store only rows that are aligned
};
