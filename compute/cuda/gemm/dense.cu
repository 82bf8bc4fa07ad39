// Checks a dense product and chooses its kernel.
#include "compute/cuda/gemm/dense_tiles.cuh"

namespace {

struct Pairing {
    DType a, b, sum;
    Operands operands = {};
    const char *mma = nullptr, *wgmma = nullptr; // the kernels' names
};

const Pairing PAIRINGS[] = {
    {DTYPE_FP16, DTYPE_FP16, DTYPE_FP32, Operands::FP16, "mma_fp16", "wgmma_fp16"},
    {DTYPE_BF16, DTYPE_BF16, DTYPE_FP32, Operands::BF16, "mma_bf16", "wgmma_bf16"},
    {DTYPE_FP32, DTYPE_FP32, DTYPE_FP32, Operands::TF32, "mma_tf32", "wgmma_tf32"},
    {DTYPE_INT8, DTYPE_INT8, DTYPE_INT32, Operands::S8S8, "mma_int8", "wgmma_int8"},
    {DTYPE_INT8, DTYPE_UINT8, DTYPE_INT32, Operands::S8U8, "mma_int8", "wgmma_int8"},
    {DTYPE_UINT8, DTYPE_INT8, DTYPE_INT32, Operands::U8S8, "mma_int8", "wgmma_int8"},
    {DTYPE_UINT8, DTYPE_UINT8, DTYPE_INT32, Operands::U8U8, "mma_int8", "wgmma_int8"},
    {DTYPE_FP64, DTYPE_FP64, DTYPE_FP64, Operands::FP64, "mma_fp64"},
    {DTYPE_INT64, DTYPE_INT64, DTYPE_INT64},
};

const Pairing *find_pairing(const DenseProduct &product) {
    bool narrowed = product.out_dtype == DTYPE_FP16 || product.out_dtype == DTYPE_BF16;
    DType sum = narrowed ? DTYPE_FP32 : product.out_dtype;
    for (const Pairing &pairing : PAIRINGS)
        if (pairing.a == product.a.dtype && pairing.b == product.b.dtype && pairing.sum == sum)
            return &pairing;
    return nullptr;
}

bool is_aligned(const DenseOperand &operand) {
    int64_t strides = (operand.row_stride | operand.batch_stride) * (dtype_bits(operand.dtype) / 8);
    return ((uintptr_t)operand.data | strides) % CHUNK_BYTES == 0;
}

} // namespace

cudaError_t dense_multiply(const DenseProduct &product, cudaStream_t stream, const char **kernel) {
    *kernel = "empty";
    const Pairing *pairing = find_pairing(product);
    if (!pairing)
        return cudaErrorInvalidValue;
    size_t results = product.batch * product.m * product.n;
    if (results == 0)
        return cudaSuccess;
    if (product.k == 0)
        return cudaMemsetAsync(product.out, 0, dtype_bytes(product.out_dtype, results), stream);
    if (!is_aligned(product.a) || !is_aligned(product.b))
        return cudaErrorInvalidValue;
    if (pairing->a == DTYPE_INT64 || (pairing->a == DTYPE_FP32 && !product.tf32)) {
        *kernel = pairing->a == DTYPE_INT64 ? "fma_int64" : "fma_fp32";
        return dense_by_fma(product, stream);
    }
    if (dense_is_small(product)) {
        *kernel = pairing->a == DTYPE_FP16 ? "small_fp16" : "small_bf16";
        return dense_by_small_tiles(product, stream);
    }
    if (card_is_hopper() && !product.portable && wgmma_takes(product, pairing->operands)) {
        *kernel = pairing->wgmma;
        return dense_by_wgmma(product, pairing->operands, stream);
    }
    *kernel = pairing->mma;
    return dense_by_mma(product, pairing->operands, stream);
}
