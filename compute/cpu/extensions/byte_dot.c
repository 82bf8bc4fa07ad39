// For an ISA that differs from the one below it only in its dot product of bytes.
#include "compute/cpu/kernels/target.h"

void ISA_NAME(install)(Kernels *kernels) {
    install_family(kernels, FAMILY_INT8, ISA_NAME(gemm_int8));
    install_family(kernels, FAMILY_SCALED, ISA_NAME(gemm_scaled));
    kernels->expand[FORMAT_Q8] = ISA_NAME(expand_to_q8);
    kernels->search = ISA_NAME(search);
    kernels->pack = ISA_NAME(pack);
}
