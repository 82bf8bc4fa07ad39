# The CUDA back end. It is built where nvcc is found, unless CUDA=0.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),1,0)
NVCC_FLAGS := -std=c++17 -O3 -I. -Xcompiler -Wall,-Wextra,-fno-exceptions

ifeq ($(CUDA),0)
CUDA_HOST_SOURCES := compute/gpu/absent.c
else
CUDA_HOST_SOURCES := $(filter-out %/absent.c,$(wildcard compute/gpu/*.c))
CUDA_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard compute/cuda/*.cu compute/cuda/*/*.cu))
# The static runtime looks for the driver only when it is called, so gemmd starts without one.
CUDA_LIBS := $(filter -L%,$(subst ",,$(shell $(NVCC) --dryrun gemmd.o 2>&1 | grep LIBRARIES=))) \
	-lcudart_static -l:libstdc++.a -ldl -lrt
endif

# $(call cuda_architectures,SOURCE). The driver compiles the PTX for cards newer than these.
cuda_architectures = -gencode arch=compute_90a,code=sm_90a \
	$(if $(findstring /hopper/,$1),,-gencode arch=compute_80,code=[sm_80,compute_80])
