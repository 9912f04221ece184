// `loss.chunk_loss`, a row at a time.

#include "vectors.h"

// Replaces the logits [rows, size] by their gradient, and writes each row's smoothed and plain loss.
void cross_entropy(count threads, count rows, count size, real *logits, const count *labels, double smoothing,
                   float *losses) {
    const float spread = smoothing / size, trusted = 1 - smoothing;
#pragma omp parallel num_threads(threads)
    {
        float *powers = zeros(round_up(size, LANES));
#pragma omp for
        for (count row = 0; row < rows; row++) {
            real *x = logits + row * size;
            vector tops = (vector){0} - INFINITY, sums = {0}, masses = {0};
            for (count i = 0; i < size; i += LANES) {
                vector some = load(x + i, size - i);
                sums += some;
                tops = larger(tops, AT(powers + i) = first(size - i, some, -INFINITY));
            }
            float top = tops[0], of_label = powers[labels[row]];
            for (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
            for (count i = 0; i < size; i += LANES) masses += AT(powers + i) = exponential(AT(powers + i) - top);
            float mass = total(masses), normalizer = logf(mass) + top, share = 1 / mass;
            losses[2 * row] = normalizer - trusted * of_label - spread * total(sums);
            losses[2 * row + 1] = normalizer - of_label;
            powers[labels[row]] -= trusted * mass;
            for (count i = 0; i < size; i += LANES) store(x + i, size - i, AT(powers + i) * share - spread);
        }
        free(powers);
    }
}
