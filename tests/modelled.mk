# The product tests once more, on the kernels of CPUs that few machines have. Software in
# tests/compute/models/ stands in for the instructions that set those CPUs apart.
MODELLED := $(filter avx2_vnni avx512_bf16 amx,$(ISAS))

define model_rules
ISA_BASE_$1_model := $(ISA_BASE_$1)
ISA_SOURCES_$1_model := $(ISA_SOURCES_$1)
ISA_HEADER_$1_model := tests/compute/models/$1.h
$(call kernel_rule,$1_model)
$(call kernel_tidy_rule,$1_model)
endef
$(foreach isa,$(MODELLED),$(eval $(call model_rules,$(isa))))

MODEL_OBJECTS := $(foreach isa,$(MODELLED),$(call isa_objects,$(isa)_model))
PRODUCT_TESTS := $(addprefix tests/compute/test_,batch.c matmul.c products.c search.c tiles.c)
TEST_HELPERS := $(filter-out tests/compute/test_%,$(wildcard tests/compute/*.c))

ifneq ($(MODELLED),)
check: check-modelled
lint-tidy: $(MODEL_OBJECTS:.o=.tidy) | $(MODEL_OBJECTS)
endif

$(BUILD)/test-modelled: $(call objects,$(PRODUCT_TESTS) $(TEST_HELPERS) tests/compute/models/*.c) \
		$(MODEL_OBJECTS) $(SUPPORT) $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=isa_table $^ $(CHECK_LIBS) $(COMPUTE_LIBS) -o $@
