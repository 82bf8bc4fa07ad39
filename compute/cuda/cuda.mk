# The CUDA back end. It is built where a usable nvcc is found. CUDA=0 or CUDA=1 settles it.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC_FLAGS := -std=c++17 -O3 -I. -Xcompiler -Wall,-Wextra,-fno-exceptions

ifndef CUDA
CUDA_OBSTACLE := $(if $(NVCC),$(shell compute/cuda/obstacle.sh '$(NVCC)'))
CUDA := $(if $(NVCC),$(if $(CUDA_OBSTACLE),0,1),0)
ifneq ($(and $(CUDA_OBSTACLE),$(filter 0,$(MAKELEVEL))),)
$(warning gemmd is built for the CPU only, as $(CUDA_OBSTACLE). CUDA=0 silences this)
endif
endif

ifeq ($(CUDA),0)
CUDA_OBJECTS := $(BUILD)/obj/compute/gpu/absent.o
else
CUDA_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard compute/cuda/*.cu compute/cuda/*/*.cu))
# The static runtime looks for the driver only when it is called, so gemmd starts without one.
CUDA_LIBS := $(filter -L%,$(subst ",,$(shell $(NVCC) --dryrun gemmd.o 2>&1 | grep LIBRARIES=))) \
	-lcudart_static -l:libstdc++.a -ldl -lrt
endif

# $(call cuda_architectures,SOURCE). The driver compiles the PTX for cards newer than these.
cuda_architectures = -gencode arch=compute_90a,code=sm_90a \
	$(if $(findstring /hopper/,$1),,-gencode arch=compute_80,code=[sm_80,compute_80])
