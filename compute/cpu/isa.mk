# The instruction sets for which compute/cpu/kernels/ is compiled, and the flags of each.
# Only those files get these flags, so that the binary starts on any CPU of its architecture.
ISAS := scalar
ifneq ($(filter x86_64-%,$(MACHINE)),)
ISAS += avx2 avx512
endif

ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni \
	-mprefer-vector-width=512

# Tracking variables through the unrolled kernels would double their time to compile.
KERNEL_FLAGS := -O3 -g1 -fno-math-errno -fno-trapping-math
isa_flags = $(KERNEL_FLAGS) $(ISA_FLAGS_$1) -DISA=$1 -DISA_HEADER='"compute/cpu/isa/$1.h"'
