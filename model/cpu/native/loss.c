// The losses. Each replaces the logits [rows, size] by their gradient.

#include "vectors.h"

typedef struct {
    float mass;        // Of the row's powers.
    float normalizer;  // The logarithm of the softmax's denominator.
    float of_label, sum;  // Of the logits.
} softmax;

// Writes the exponential of each logit less the largest, and zeros up to a whole vector.
INLINE softmax exponentiate(const real *x, count size, count label, float *powers) {
    vector tops = (vector){0} - INFINITY, sums = {0}, masses = {0};
    for (count i = 0; i < size; i += LANES) {
        vector some = load(x + i, size - i);
        sums += some;
        tops = larger(tops, AT(powers + i) = first(size - i, some, -INFINITY));
    }
    float top = tops[0], of_label = powers[label];
    for (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    for (count i = 0; i < size; i += LANES) masses += AT(powers + i) = exponential(AT(powers + i) - top);
    float mass = total(masses);
    return (softmax){mass, logf(mass) + top, of_label, total(sums)};
}

INLINE float dot(const float *a, const float *b, count size) {
    vector sums = {0};
    for (count i = 0; i < size; i += LANES) sums += AT(a + i) * AT(b + i);
    return total(sums);
}

// `loss.chunk_loss`, a row at a time. It writes each row's smoothed and plain loss.
void cross_entropy(count threads, count rows, count size, real *logits, const count *labels, double smoothing,
                   float *losses) {
    const float spread = smoothing / size, trusted = 1 - smoothing;
#pragma omp parallel num_threads(threads)
    {
        float *powers = zeros(round_up(size, LANES));
#pragma omp for
        for (count row = 0; row < rows; row++) {
            real *x = logits + row * size;
            softmax p = exponentiate(x, size, labels[row], powers);
            const float share = 1 / p.mass;
            losses[2 * row] = p.normalizer - trusted * p.of_label - spread * p.sum;
            losses[2 * row + 1] = p.normalizer - p.of_label;
            powers[labels[row]] -= trusted * p.mass;
            for (count i = 0; i < size; i += LANES) store(x + i, size - i, AT(powers + i) * share - spread);
        }
        free(powers);
    }
}

// `r_drop.paired_chunk_loss`, two rows at a time. It writes one smoothed and one plain loss for the two.
void paired_cross_entropy(count threads, count pairs, count size, real *logits, const count *labels, double smoothing,
                          double alpha, float *losses) {
    const float spread = smoothing / size, trusted = 1 - smoothing, pull = alpha / 4;
    const count padded = round_up(size, LANES);
#pragma omp parallel num_threads(threads)
    {
        float *gaps = zeros(3 * padded), *powers[2] = {gaps + padded, gaps + 2 * padded};
#pragma omp for
        for (count pair = 0; pair < pairs; pair++) {
            real *x = logits + 2 * pair * size, *y = x + size;
            const count label = labels[2 * pair];
            for (count i = 0; i < size; i += LANES) AT(gaps + i) = load(x + i, size - i) - load(y + i, size - i);
            softmax p = exponentiate(x, size, label, powers[0]), q = exponentiate(y, size, label, powers[1]);
            const float p_share = 1 / p.mass, q_share = 1 / q.mass;
            const float p_gap = dot(powers[0], gaps, size) * p_share, q_gap = dot(powers[1], gaps, size) * q_share;
            const float normalizer = (p.normalizer + q.normalizer) / 2, of_label = (p.of_label + q.of_label) / 2;
            losses[2 * pair] = normalizer - trusted * of_label - spread * (p.sum + q.sum) / 2 + pull * (p_gap - q_gap);
            losses[2 * pair + 1] = normalizer - of_label;
            for (count i = 0; i < size; i += LANES) {
                vector ps = AT(powers[0] + i) * p_share, qs = AT(powers[1] + i) * q_share, gap = AT(gaps + i);
                AT(powers[0] + i) = (ps - spread) / 2 + pull * (ps * (gap - p_gap + 1) - qs);
                AT(powers[1] + i) = (qs - spread) / 2 + pull * (qs * (q_gap - gap + 1) - ps);
            }
            for (int pass = 0; pass < 2; pass++) {
                powers[pass][label] -= trusted / 2;
                for (count i = 0; i < size; i += LANES) store(x + pass * size + i, size - i, AT(powers[pass] + i));
            }
        }
        free(gaps);
    }
}
