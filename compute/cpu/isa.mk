# The instruction sets that are built, best last, with the sources and the flags of each.
# Only those sources get these flags, so that the binary starts on any CPU of its architecture.
ISAS := scalar
ifneq ($(filter x86_64-%,$(MACHINE)),)
ISAS += avx2 avx2_vnni avx2_ne avx512 avx512_bf16 amx
endif
ifneq ($(filter aarch64-%,$(MACHINE)),)
ISAS += neon
endif

ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx2_vnni := $(ISA_FLAGS_avx2)
ISA_FLAGS_avx2_ne := $(ISA_FLAGS_avx2)
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni \
	-mprefer-vector-width=512
ISA_FLAGS_avx512_bf16 := $(ISA_FLAGS_avx512)
ISA_FLAGS_amx := $(ISA_FLAGS_avx512)
ISA_FLAGS_neon := -march=armv8.2-a+dotprod

# An ISA that extends another builds only what it replaces. The others build all of kernels/.
ISA_SOURCES_avx2_vnni := compute/cpu/extensions/byte_dot.c \
	$(addprefix compute/cpu/kernels/,gemm_int8.c gemm_scaled.c pack.c)
ISA_SOURCES_avx2_ne := compute/cpu/extensions/ne_convert.c
ISA_SOURCES_avx512_bf16 := compute/cpu/extensions/bf16_dot.c
ISA_SOURCES_amx := compute/cpu/extensions/amx.c
isa_sources = $(or $(ISA_SOURCES_$1),$(wildcard compute/cpu/kernels/*.c))

# Tracking variables through the unrolled kernels would double their time to compile.
# They parse nothing, so they do without the checks that hardening adds to calls and copies.
KERNEL_FLAGS := -O3 -g1 -fno-math-errno -fno-trapping-math \
	-fno-stack-protector -fno-stack-clash-protection -U_FORTIFY_SOURCE
isa_flags = $(KERNEL_FLAGS) $(ISA_FLAGS_$1) -DISA=$1 \
	-DISA_HEADER='"$(or $(ISA_HEADER_$1),compute/cpu/isa/$1.h)"'
