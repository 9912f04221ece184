// Attention and its gradient, one head of one row of the batch at a time, so that all of it stays in the cache.
// Scores are kept as [keys, queries]: a softmax then runs down the columns, and needs no sum across a vector's lanes.

#include "vectors.h"

#define BLOCK 4  // Rows of a product that are computed together.

// Flat tokens with their heads joined, as a slice of a matrix that has `stride` columns.
typedef struct { real *start; count stride, length, width; } Tokens;

// Floats with zeros around them, up to whole vectors both ways.
typedef struct { float *at; count rows, columns, stride; } Matrix;

static Matrix matrix(count rows, count columns) {
    count stride = round_up(columns, LANES);
    return (Matrix){zeros(round_up(rows, LANES) * stride), rows, columns, stride};
}

// `positions.rotate`, backwards if `sign` is -1.
INLINE void turn(float *x, const float *angles, count half, float sign) {
    for (count i = 0; i < half; i += LANES) {
        vector sin = sign * load_floats(angles + i, half - i), cos = load_floats(angles + half + i, half - i);
        vector low = load_floats(x + i, half - i), high = load_floats(x + half + i, half - i);
        store_floats(x + i, half - i, low * cos - high * sin);
        store_floats(x + half + i, half - i, high * cos + low * sin);
    }
}

// Heads are too scattered for the processor to foresee, so the next row's are requested while this one's are in use.
INLINE void fetch(const real *x, count ahead) { __builtin_prefetch((void *)((uintptr_t)x + ahead * sizeof *x), 0, 2); }

static void read_head(Matrix to, Tokens from, count row, count head, const float *angles) {
    for (count t = 0, token = row * from.length; t < from.length; t++, token++) {
        const real *x = from.start + token * from.stride + head * from.width;
        for (count i = 0; i < from.width; i += LANES) {
            AT(to.at + t * to.stride + i) = load(x + i, from.width - i);
            fetch(x + i, from.length * from.stride);
        }
        if (angles) turn(to.at + t * to.stride, angles + token * from.width, from.width / 2, 1);
    }
}

static void write_head(Tokens to, Matrix from, count row, count head, const float *angles) {
    for (count t = 0, token = row * to.length; t < to.length; t++, token++) {
        real *x = to.start + token * to.stride + head * to.width;
        if (angles) turn(from.at + t * from.stride, angles + token * to.width, to.width / 2, -1);
        for (count i = 0; i < to.width; i += LANES) {
            store(x + i, to.width - i, AT(from.at + t * from.stride + i));
            fetch(x + i, to.length * to.stride);
        }
    }
}

static void transpose(Matrix to, Matrix from) {
    for (count i = 0; i < from.rows; i++)
#pragma GCC unroll 8
        for (count j = 0; j < from.columns; j++) to.at[j * to.stride + i] = from.at[i * from.stride + j];
}

// BLOCK rows and `wide` vectors of a product, whose sums all stay in registers.
INLINE void tile(float *to, count stride, const float *a, count down, count along, Matrix b, count j, const int wide) {
    vector sums[2 * BLOCK] = {0};
    for (count k = 0; k < b.rows; k++)
#pragma GCC unroll 8
        for (int n = 0; n < wide * BLOCK; n++)
            sums[n] += a[n / wide * down + k * along] * AT(b.at + k * b.stride + j + n % wide * LANES);
#pragma GCC unroll 8
    for (int n = 0; n < wide * BLOCK; n++) AT(to + n / wide * stride + j + n % wide * LANES) = sums[n];
}

// to = a b, or a's transpose times b.
static void multiply(Matrix to, Matrix a, int transposed, Matrix b) {
    count down = transposed ? 1 : a.stride, along = transposed ? a.stride : 1;
    for (count i = 0; i < to.rows; i += BLOCK)
        for (count j = 0; j < to.columns; j += 2 * LANES)
            if (j + LANES < to.columns) tile(to.at + i * to.stride, to.stride, a.at + i * down, down, along, b, j, 2);
            else tile(to.at + i * to.stride, to.stride, a.at + i * down, down, along, b, j, 1);
}

static void softmax(Matrix scores, Matrix mask, float scale) {
    count end = scores.rows * scores.stride;
    for (count j = 0; j < scores.columns; j += LANES) {
        vector top = (vector){0} - INFINITY, sum = {0};
        for (count i = j; i < end; i += scores.stride)
            top = larger(top, AT(scores.at + i) = AT(scores.at + i) * scale + AT(mask.at + i));
        for (count i = j; i < end; i += scores.stride) sum += AT(scores.at + i) = exponential(AT(scores.at + i) - top);
        vector share = 1 / sum;
        for (count i = j; i < end; i += scores.stride) AT(scores.at + i) *= share;
    }
}

// Turns the gradient of the weights into that of the scores.
static void softmax_backward(Matrix gradient, Matrix weights, float scale) {
    count end = weights.rows * weights.stride;
    for (count j = 0; j < weights.columns; j += LANES) {
        vector mean = {0};
        for (count i = j; i < end; i += weights.stride) mean += AT(gradient.at + i) * AT(weights.at + i);
        for (count i = j; i < end; i += weights.stride)
            AT(gradient.at + i) = (AT(gradient.at + i) - mean) * AT(weights.at + i) * scale;
    }
}

// Writes `result`; or, if `gradients` (of the queries, keys and values) are given, reads it as the result's gradient.
// The backward pass computes the weights again, which is cheaper than fetching them from memory.
void attend(count threads, count rows, count heads, const Tokens inputs[3], const real *masks, const float *angles,
            const Tokens *result, const Tokens gradients[3]) {
    const Tokens queries = inputs[0], keys = inputs[1], values = inputs[2];
    const count T = queries.length, S = keys.length, K = keys.width, V = values.width;
    const float scale = 1 / sqrtf(K);
#pragma omp parallel num_threads(threads)
    {
        Matrix q = matrix(T, K), k = matrix(S, K), v = matrix(S, V), out = matrix(T, V);
        Matrix q_across = matrix(K, T), out_across = matrix(V, T), of_q = matrix(T, K), of_k = matrix(S, K);
        Matrix mask = matrix(T, S), mask_across = matrix(S, T), weights = matrix(S, T), of_scores = matrix(S, T);
#pragma omp for schedule(static)
        for (count row = 0; row < rows; row++) {
            read_head(mask, (Tokens){(real *)masks, S, T, S}, row, 0, NULL);
            transpose(mask_across, mask);
            for (count head = 0; head < heads; head++) {
                read_head(q, queries, row, head, angles);
                read_head(k, keys, row, head, angles);
                read_head(v, values, row, head, NULL);
                transpose(q_across, q);
                multiply(weights, k, 0, q_across);
                softmax(weights, mask_across, scale);
                if (!gradients) {
                    multiply(out, weights, 1, v);
                    write_head(*result, out, row, head, NULL);
                    continue;
                }
                read_head(out, *result, row, head, NULL);
                transpose(out_across, out);
                multiply(of_scores, v, 0, out_across);
                softmax_backward(of_scores, weights, scale);
                multiply(of_q, of_scores, 1, k);
                multiply(of_k, of_scores, 0, q);
                multiply(v, weights, 0, out);
                write_head(gradients[0], of_q, row, head, angles);
                write_head(gradients[1], of_k, row, head, angles);
                write_head(gradients[2], v, row, head, NULL);
            }
        }
        Matrix all[] = {q, k, v, out, q_across, out_across, of_q, of_k, mask, mask_across, weights, of_scores};
        for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i].at);
    }
}
