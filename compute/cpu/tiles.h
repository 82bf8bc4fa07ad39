// A short cut through the epilogues that networks have: fp32 throughout, with operands that are a
// number, a row, a column or a whole matrix. It gives the bits of epilogue_apply.
#pragma once

#include "compute/cpu/epilogue.h"

// For a head that makes its values in rows of this length. Does nothing if the chain does not suit.
void epilogue_expect_rows(Epilogue *epilogue, size_t row_length);

// Takes the short cut if there is one, and else the usual way.
void epilogue_apply_tile(const Epilogue *epilogue, const Tile *tile, Scratch *scratch);

// Lists the output and the whole matrices among the operands, from a tile's corner on, for
// prefetching. Returns how many.
size_t epilogue_patches(const Epilogue *epilogue, size_t row, size_t column, Patch *patches,
                        size_t room);
