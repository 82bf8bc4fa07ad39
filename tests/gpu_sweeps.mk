# Each tests/cuda/*.cu is a program that sweeps a family of GPU kernels over dtypes and shapes.
GPU_SWEEPS := $(basename $(notdir $(wildcard tests/cuda/*.cu)))

check-gpu: $(GPU_SWEEPS:%=gpu-sweep-%)
check-gpu-sanitizer: $(GPU_SWEEPS:%=gpu-checked-sweep-%) $(GPU_SWEEPS:%=gpu-raced-sweep-%)

gpu-sweep-%: $(BUILD)/sweep-% FORCE
	$<

gpu-checked-sweep-%: $(BUILD)/sweep-% FORCE
	$(SANITIZER) --error-exitcode 1 --tool memcheck $<

gpu-raced-sweep-%: $(BUILD)/sweep-% FORCE
	$(SANITIZER) --error-exitcode 1 --tool racecheck $< few

$(GPU_SWEEPS:%=$(BUILD)/sweep-%): $(BUILD)/sweep-%: $(BUILD)/obj/tests/cuda/%.cu.o $(COMPUTE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPUTE_LIBS) -o $@
