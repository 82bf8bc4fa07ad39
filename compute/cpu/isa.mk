# The instruction sets that are built, best last, with the sources and the flags of each.
# Only those sources get these flags, so that the binary starts on any CPU of its architecture.
ISAS := scalar
ifneq ($(filter x86_64-%,$(MACHINE)),)
ISAS += avx2 avx2_vnni avx2_ne avx512bw avx512 avx512_bf16 amx
endif
ifneq ($(filter aarch64-%,$(MACHINE)),)
ISAS += neon
endif

# An ISA without a base builds all of kernels/, on its header in isa/.
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
ISA_FLAGS_avx512bw := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl \
	-mprefer-vector-width=512
ISA_FLAGS_neon := -march=armv8.2-a+dotprod

# One with a base builds only what it replaces. It adds to the base's flags, and takes the base's
# header unless it has its own.
ISA_BASE_avx2_vnni := avx2
ISA_SOURCES_avx2_vnni := compute/cpu/extensions/byte_dot.c \
	$(addprefix compute/cpu/kernels/,gemm_int8.c gemm_scaled.c pack.c search.c)
ISA_BASE_avx2_ne := avx2
ISA_SOURCES_avx2_ne := compute/cpu/extensions/ne_convert.c
ISA_BASE_avx512 := avx512bw
ISA_FLAGS_avx512 := -mavx512vnni
ISA_SOURCES_avx512 := $(ISA_SOURCES_avx2_vnni)
ISA_BASE_avx512_bf16 := avx512
ISA_SOURCES_avx512_bf16 := compute/cpu/extensions/bf16_dot.c
ISA_BASE_amx := avx512
ISA_SOURCES_amx := compute/cpu/extensions/amx.c

isa_sources = $(or $(ISA_SOURCES_$1),$(wildcard compute/cpu/kernels/*.c))
isa_header = $(or $(ISA_HEADER_$1),$(wildcard compute/cpu/isa/$1.h),compute/cpu/isa/$(ISA_BASE_$1).h)

# Tracking variables through the unrolled kernels would double their time to compile.
# They parse nothing, so they do without the checks that hardening adds to calls and copies.
KERNEL_FLAGS := -O3 -g1 -fno-math-errno -fno-trapping-math \
	-fno-stack-protector -fno-stack-clash-protection -U_FORTIFY_SOURCE
machine_flags = $(if $1,$(call machine_flags,$(ISA_BASE_$1)) $(ISA_FLAGS_$1))
isa_flags = $(KERNEL_FLAGS) $(call machine_flags,$1) -DISA=$1 \
	-DISA_HEADER='"$(call isa_header,$1)"'

# With 12 of 16 registers full of sums, gcc's usual allocator copies them around in the inner loop.
$(BUILD)/obj/avx2/compute/cpu/kernels/gemm_fp32.o: COMPILE += \
	$(if $(filter __clang__,$(MACROS)),,-fira-algorithm=priority)
