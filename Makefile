# How gemmd is compiled and linked. The files included at the end add the other targets, and
# `make help` lists those that have a "##" comment.
VERSION := 0.2.0
BUILD ?= build
# Empty on a machine that has no compiler yet: see deploy/setup.mk.
MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)

MAKEFLAGS += --no-print-directory --no-builtin-rules
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.PHONY: all run clean help FORCE

# Each file that is made gets a short line. V=1 shows the commands instead.
ifneq ($(V),1)
.SILENT:
announce = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,printf '  %-5s%s\n' $1 $2)
endif

include compute/cpu/isa.mk compute/cuda/cuda.mk

CFLAGS ?= -O2 -g
# Contraction would let the compiler choose where sums round.
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -DGEMMD_VERSION='"$(VERSION)"' -DGEMMD_ISAS='"$(ISAS)"' \
	-I. -Wall -Wextra -ffp-contract=off -fopenmp

# Hardening comes before CFLAGS, which may so override it. _FORTIFY_SOURCE needs the optimiser,
# hides calls from the sanitizers, and may be set already.
MACROS := $(shell $(CC) $(CFLAGS) -dM -E - </dev/null 2>/dev/null)
FORTIFY := $(if $(filter _FORTIFY_SOURCE -fsanitize=%,$(MACROS) $(CFLAGS)),,\
	$(if $(filter __OPTIMIZE__,$(MACROS)),-D_FORTIFY_SOURCE=2))
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection $(FORTIFY) \
	$(if $(filter x86_64-%,$(MACHINE)),-fcf-protection) \
	$(if $(filter aarch64-%,$(MACHINE)),-mbranch-protection=standard)
LINK_HARDENING := $(if $(filter -static,$(LDFLAGS)),,-pie) -Wl,-z,relro,-z,now,-z,noexecstack
NVCC_FLAGS += -Xcompiler -fPIE,-fstack-protector-strong,-fstack-clash-protection

# A small request passes through many files, and gains when they are optimised as one. Only gemmd is
# linked so: the objects hold machine code too, which clang's cannot. LTO=0 links faster.
LTO ?= $(if $(filter __clang__ -fsanitize=% --coverage,$(MACROS) $(CFLAGS)),0,1)
LTO_FLAGS := $(if $(filter 1,$(LTO)),-flto=auto -ffat-lto-objects)

COMPILE = $(CC) $(HARDENING) -fno-plt $(LTO_FLAGS) $(CFLAGS) $(PROJECT_FLAGS) -MMD -MP
define LINK
$(call announce,LINK,$@)
$(CC) $(or $(if $(filter $(BUILD)/gemmd,$@),$(LTO_FLAGS)),-fno-lto) $(CFLAGS) $(LDFLAGS)
endef

# libgomp is linked statically so that compute/cpu/team.c can configure it before it starts.
COMPUTE_LIBS := $(CUDA_LIBS) -l:libgomp.a -pthread -lm
ZIP_LIBS := -lzip
PROTO_LIBS := -ljansson -lunistring -lpcre2-32 $(ZIP_LIBS) -lz $(COMPUTE_LIBS)
SERVER_LIBS := -lmicrohttpd -lnghttp2 -lgnutls -luv -lsqlite3 $(PROTO_LIBS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1))
isa_objects = $(patsubst %.c,$(BUILD)/obj/$1/%.o,$(call isa_sources,$1))
KERNEL_OBJECTS := $(foreach isa,$(ISAS),$(call isa_objects,$(isa)))
ENGINE_SOURCES := $(foreach folder,base tensor graph steps plan run search cpu cpu/gemm cpu/primitives gpu opencl,compute/$(folder)/*.c)
COMPUTE := $(call objects,$(filter-out %/absent.c,$(wildcard $(ENGINE_SOURCES)))) $(KERNEL_OBJECTS) $(CUDA_OBJECTS)
PROTO_SOURCES := proto/*.c proto/*/*.c
PROTO := $(call objects,$(PROTO_SOURCES)) $(COMPUTE)
SERVER := $(filter-out %/main.o,$(call objects,server/*.c server/*/*.c)) $(PROTO)

all: $(BUILD)/gemmd ## Build build/gemmd, and nothing else

run: packages-build ## Install what is missing, build and serve (flags go in ARGS="...")
	@$(MAKE) all
	$(BUILD)/gemmd $(ARGS)

clean: ## Remove everything that was built
	rm -rf $(BUILD)

# $(call help_group,TITLE,MAKEFILES)
help_group = awk -F ':.*\#\# ' 'BEGIN { print "$1" } END { print "" } \
	/^[a-z0-9_.-]+:.*\#\# / { printf "  %-23s%s\n", $$1, $$2 }' $2
TEST_MAKEFILES := $(addprefix tests/,check.mk interop.mk stress.mk devices.mk)

help: ## List these targets
	@$(call help_group,Build and run,Makefile)
	@$(call help_group,Install and ship,deploy/*.mk)
	@$(call help_group,Work on the code,tests/tools.mk)
	@$(call help_group,Test,$(TEST_MAKEFILES))
	@$(call help_group,Measure,loadtest/*.mk)
	@echo 'Parts of make test that install nothing: $(LAYERS:%=check-%) check-faults'

$(BUILD)/gemmd: $(BUILD)/obj/server/main.o $(SERVER)
	$(LINK) $(LINK_HARDENING) $^ $(SERVER_LIBS) -o $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call announce,CC,$<)
	$(COMPILE) -c $< -o $@

# xxHash keeps its sums in registers only if its loops are unrolled.
$(BUILD)/obj/server/store/checksum.o: COMPILE += -O3

# What compute/base/embed.h builds in. Its assembly must stay with the code that names it.
$(call objects,compute/opencl/programs.c proto/openapi.c proto/grpc/schema.c server/page/page.c): COMPILE += -fno-lto
$(BUILD)/obj/compute/opencl/programs.o: $(wildcard compute/opencl/kernels/* compute/opencl/*.h \
	compute/gpu/*.h compute/graph/*.h compute/tensor/*.h)
$(BUILD)/obj/proto/openapi.o: $(wildcard proto/openapi.json)
$(BUILD)/obj/server/page/page.o: $(filter-out %.c,$(wildcard server/page/*))
$(BUILD)/obj/proto/grpc/schema.o: $(BUILD)/grpc-schema.pb
$(BUILD)/obj/proto/grpc/schema.o: COMPILE += -I$(BUILD)

$(BUILD)/grpc-schema.pb: $(wildcard proto/grpc/*.proto)
	@mkdir -p $(@D)
	protoc --descriptor_set_out=$@ $^

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/flags
	@mkdir -p $(@D)
	$(call announce,NVCC,$<)
	$(NVCC) $(NVCC_FLAGS) $(call cuda_architectures,$<) -MMD -MP -c $< -o $@

define kernel_rule
$(BUILD)/obj/$1/%.o: %.c $(BUILD)/flags
	@mkdir -p $$(@D)
	$$(call announce,CC,"$$< ($1)")
	$$(COMPILE) -fno-lto $$(call isa_flags,$1) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa))))

# This file is rewritten, and so every object rebuilt, when any flag changes.
ALL_FLAGS := $(strip $(COMPILE) $(LINK_HARDENING) $(LDFLAGS) $(NVCC_FLAGS) \
	$(foreach isa,$(ISAS),$(call isa_flags,$(isa))))
ifneq ($(ALL_FLAGS),$(strip $(file < $(BUILD)/flags)))
$(BUILD)/flags: FORCE
endif
$(BUILD)/flags:
	@mkdir -p $(@D)
	@printf '%s\n' '$(subst ','\'',$(ALL_FLAGS))' > $@

# Switching CUDA on or off rebuilds one object, which is enough to link every program again.
$(BUILD)/obj/compute/run/engine.o: $(BUILD)/obj/cuda-$(CUDA)
$(BUILD)/obj/cuda-$(CUDA):
	@mkdir -p $(@D) && rm -f $(@D)/cuda-* && touch $@

# The image is built without the tests and benchmarks.
include deploy/setup.mk $(wildcard deploy/ship.mk $(TEST_MAKEFILES) tests/tools.mk loadtest/bench.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
