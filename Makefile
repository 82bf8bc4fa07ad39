VERSION := 0.1.0
BUILD ?= build
MACHINE := $(shell $(CC) -dumpmachine)

include compute/cpu/isa.mk

CFLAGS ?= -O2 -g
# Contraction would let the compiler choose where sums round.
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -DGEMMD_VERSION='"$(VERSION)"' -I. -Wall -Wextra \
	-ffp-contract=off -fopenmp
COMPILE = $(CC) $(CFLAGS) $(PROJECT_FLAGS) -MMD -MP

# libgomp is linked statically so that compute/cpu/team.c can configure it before it starts.
COMPUTE_LIBS := -l:libgomp.a -pthread -lm
PROTO_LIBS := -ljansson $(COMPUTE_LIBS)
SERVER_LIBS := -lmicrohttpd -luv $(PROTO_LIBS)
CHECK_LIBS = $(shell pkg-config --libs check)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1))
KERNELS := $(notdir $(wildcard compute/cpu/kernels/*.c))
COMPUTE := $(call objects,compute/*.c compute/cpu/*.c compute/cpu/gemm/*.c) \
	$(foreach isa,$(ISAS),$(KERNELS:%.c=$(BUILD)/obj/$(isa)/%.o))
PROTO := $(call objects,proto/*.c proto/*/*.c) $(COMPUTE)
SERVER := $(filter-out %/main.o,$(call objects,server/*.c server/*/*.c)) $(PROTO)
SUPPORT := $(call objects,tests/support/*.c)

$(BUILD)/gemmd: $(BUILD)/obj/server/main.o $(SERVER)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(SERVER_LIBS) -o $@

$(BUILD)/test-compute: $(call objects,tests/compute/*.c) $(SUPPORT) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@

$(BUILD)/test-proto: $(call objects,tests/proto/*.c) $(SUPPORT) $(PROTO)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(PROTO_LIBS) -o $@

$(BUILD)/test-server: $(call objects,tests/server/*.c) $(SUPPORT) $(SERVER) | $(BUILD)/gemmd
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CHECK_LIBS) $(SERVER_LIBS) -o $@

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

define kernel_rule
$(BUILD)/obj/$1/%.o: compute/cpu/kernels/%.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(call isa_flags,$1) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call kernel_rule,$(isa))))

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
