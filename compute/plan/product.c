// Sets up how a is read, and the links that turn sums into the node's result.
#include "compute/plan/product.h"

// The batch dimensions, then the two given. Positions in the result are those in [rows][columns].
static Shape matrices_shape(const Product *product, size_t rows, size_t columns) {
    return shape_of_matrices(&product->batch, product->batch.rank, rows, columns);
}

static void add_scale(Product *product, Chain *chain, DType lane, const Tensor *scale,
                      const size_t *block, bool transposed) {
    if (!scale)
        return;
    Shape result = matrices_shape(product, product->matrix_rows, product->recipe.weights.columns);
    View view;
    view_init(&view, scale, block, transposed, &result);
    chain_add_view(chain, OP_MUL, lane, &view);
}

static void add_alpha_and_c(Chain *chain, const Matmul *matmul, DType lane, const Tensor *c) {
    if (matmul->alpha != 1)
        chain_add_constant(chain, OP_MUL, lane, matmul->alpha);
    Link *link = c ? chain_add_tensor(chain, OP_ADD, lane, c) : NULL;
    if (link)
        link->factor = matmul->beta;
}

static void add_links(Product *product, const Node *node, const Tensor *a, const Tensor *c,
                      Chain *chain) {
    const Matmul *matmul = &node->matmul;
    const Recipe *recipe = &product->recipe;
    const Quantisation *of_a = &a->quantisation, *of_b = &recipe->weights.tensor->quantisation;
    bool exact = family_is_exact(recipe->family) && !recipe->quantises_rows;
    ValueType c_type = c ? tensor_type(c) : (ValueType){0};
    bool joins = exact && c && type_is_integer(&c_type);
    if (joins)
        add_alpha_and_c(chain, matmul,
                        matmul->alpha == 1 && matmul->beta == 1 ? DTYPE_INT64 : DTYPE_FP64, c);
    if (family_is_exact(recipe->family))
        add_scale(product, chain, node->lane, of_b->scale, of_b->block, matmul->trans_b);
    if (exact)
        add_scale(product, chain, node->lane, of_a->scale, of_a->block, matmul->trans_a);
    add_scale(product, chain, node->lane, product->row_scales, NULL, false);
    if (!joins)
        add_alpha_and_c(chain, matmul, node->lane, c);
    // Later nodes must see the result's own dtype, whatever the sums were held in.
    bool narrows = recipe->family == FAMILY_FP64 && node->lane == DTYPE_FP32;
    if (chain->link_count > 0)
        chain->links[chain->link_count - 1].result = node->outputs[0]->dtype;
    else if (narrows || (family_is_exact(recipe->family) && dtype_is_float(node->lane)))
        chain_add_constant(chain, OP_MUL, node->lane, 1);
}

bool product_begin(Product *product, const Node *node, Tensor *const *operands, Chain *chain,
                   Error *error) {
    const Matmul *matmul = &node->matmul;
    const Tensor *a = operands[0];
    const Recipe *recipe = &product->recipe;
    product->batch = chain->shape;
    product->batch.rank -= (a->shape.rank > 1) + (recipe->weights.tensor->shape.rank > 1);
    product->matrix_rows = matmul_sizes(&a->shape, &recipe->weights.tensor->shape, matmul).rows;
    product->rows = shape_count(&product->batch) * product->matrix_rows;

    Shape values = matrices_shape(product, product->matrix_rows, recipe->weights.depth);
    Shape rows = matrices_shape(product, product->matrix_rows, 1);
    reader_init(&product->a, a, matmul->trans_a, matmul->depth_axes > 1 ? &a->shape : &values);
    if (recipe->quantises_rows) {
        if (!(product->row_scales = tensor_create(DTYPE_FP32, &rows, error)))
            return false;
    } else if (recipe->family == FAMILY_INT8) {
        view_init(&product->zero_points, a->quantisation.zero_point, a->quantisation.block,
                  matmul->trans_a, &rows);
    } else if (recipe->family == FAMILY_INT64) {
        product->a.scale.tensor = NULL; // it multiplies the finished sums
    }
    add_links(product, node, a, matmul->beta != 0 ? operands[2] : NULL, chain);
    return true;
}

void product_end(Product *product) {
    tensor_release(product->row_scales);
    product->row_scales = NULL;
}

size_t product_matrix(const Product *product, size_t row) {
    const Shape *own = &product->recipe.weights.tensor->shape;
    size_t index = row / product->matrix_rows, matrix = 0, stride = 1;
    for (int axis = own->rank - 3, joint = product->batch.rank - 1; axis >= 0; axis--, joint--) {
        if (own->dims[axis] > 1)
            matrix += index % product->batch.dims[joint] * stride;
        index /= product->batch.dims[joint];
        stride *= own->dims[axis];
    }
    return matrix;
}
