// The way into and out of a sublayer. The stream between sublayers is in fp32, and their products are in `real`.

#include "vectors.h"

#define EACH(i, n) for (count i = 0; i < n; i += LANES)

// Layer normalization of x [rows, n]. `moments` gets each row's mean and 1 / its deviation.
void normalize(count threads, count rows, count n, const float *inputs, const float *weight, const float *bias,
               double epsilon, real *results, float *moments) {
#pragma omp parallel for num_threads(threads)
    for (count row = 0; row < rows; row++) {
        const float *x = inputs + row * n;
        vector sums = {0}, squares = {0};
        EACH(i, n) sums += load_floats(x + i, n - i);
        float mean = moments[2 * row] = total(sums) / n;
        EACH(i, n) {
            vector centred = load_floats(x + i, n - i) - mean;
            squares += first(n - i, centred * centred, 0);
        }
        float scale = moments[2 * row + 1] = 1 / sqrtf(total(squares) / n + (float)epsilon);
        EACH(i, n) {
            vector normal = (load_floats(x + i, n - i) - mean) * scale;
            store(results + row * n + i, n - i, normal * load_floats(weight + i, n - i) + load_floats(bias + i, n - i));
        }
    }
}

// Each thread adds the gradients of the weight and the bias into its own part of `of_parameters` [threads, 2, n].
void normalize_backward(count threads, count rows, count n, const float *inputs, const float *weight,
                        const float *moments, const real *upstream, float *of_inputs, float *of_parameters) {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (count row = 0; row < rows; row++) {
        const float *x = inputs + row * n, mean = moments[2 * row], scale = moments[2 * row + 1];
        float *of_weight = of_parameters + omp_get_thread_num() * 2 * n, *of_bias = of_weight + n;
        vector sums = {0}, products = {0};
        EACH(i, n) {
            vector normal = (load_floats(x + i, n - i) - mean) * scale, given = load(upstream + row * n + i, n - i);
            store_floats(of_weight + i, n - i, load_floats(of_weight + i, n - i) + given * normal);
            store_floats(of_bias + i, n - i, load_floats(of_bias + i, n - i) + given);
            vector of_normal = given * load_floats(weight + i, n - i);
            sums += of_normal;
            products += of_normal * normal;
        }
        float common = total(sums) / n, aligned = total(products) / n;
        EACH(i, n) {
            vector normal = (load_floats(x + i, n - i) - mean) * scale;
            vector of_normal = load(upstream + row * n + i, n - i) * load_floats(weight + i, n - i);
            store_floats(of_inputs + row * n + i, n - i, (of_normal - common - normal * aligned) * scale);
        }
    }
}

void add_masked(count threads, count n, const float *x, const real *y, const float *mask, float *sums) {
#pragma omp parallel for num_threads(threads)
    EACH(i, n) {
        vector kept = load(y + i, n - i) * load_floats(mask + i, n - i);
        store_floats(sums + i, n - i, load_floats(x + i, n - i) + kept);
    }
}

void add_masked_backward(count threads, count n, const float *upstream, const float *mask, real *of_y) {
#pragma omp parallel for num_threads(threads)
    EACH(i, n) store(of_y + i, n - i, load_floats(upstream + i, n - i) * load_floats(mask + i, n - i));
}
