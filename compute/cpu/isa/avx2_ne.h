// AVX-NE-CONVERT adds no primitive to AVX2: extensions/ne_convert.c is all that uses it.
#pragma once

#include "compute/cpu/isa/avx2.h"
