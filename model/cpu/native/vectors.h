// Vectors of floats as wide as the processor's, and their conversion from and to `real`: bf16 with -DBF16, else fp32.

#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined __AVX512F__
#define LANES 16
#elif defined __AVX__
#define LANES 8
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))

typedef int64_t count;
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

#define AT(pointer) (*(vector *)(pointer))

INLINE count round_up(count n, count multiple) { return (n + multiple - 1) / multiple * multiple; }

INLINE float *zeros(count n) {
    float *memory = aligned_alloc(64, round_up(4 * n, 64));
    if (!memory) abort();
    return memset(memory, 0, 4 * n);
}

INLINE vector choose(words where, vector yes, vector no) {
    return (vector)((where & (words)yes) | (~where & (words)no));
}

INLINE vector larger(vector a, vector b) { return choose((words)(a > b), a, b); }

// Loads and stores touch at most `left` values, which is what remains of a row. Lanes past those load as 0.

INLINE vector load_floats(const float *from, count left) {
    if (left >= LANES) return AT(from);
    vector x = {0};
    memcpy(&x, from, 4 * left);
    return x;
}

INLINE void store_floats(float *to, count left, vector x) {
    if (left >= LANES) AT(to) = x;
    else memcpy(to, (vector[]){x}, 4 * left);
}

#ifdef BF16
typedef uint16_t real;

INLINE vector load(const real *from, count left) {
    halves whole, part = {0};
    if (left >= LANES) {
        memcpy(&whole, from, sizeof whole);
        return (vector)(__builtin_convertvector(whole, words) << 16);
    }
    memcpy(&part, from, 2 * left);
    return (vector)(__builtin_convertvector(part, words) << 16);
}

INLINE void store(real *to, count left, vector x) {
    words to_even = (words)x + 0x7fff + ((words)x >> 16 & 1), not_a_number = (words)(x != x);
    halves rounded = __builtin_convertvector((to_even | not_a_number) >> 16, halves);
    if (left >= LANES) memcpy(to, &rounded, sizeof rounded);
    else memcpy(to, (halves[]){rounded}, 2 * left);
}
#else
typedef float real;
#define load load_floats
#define store store_floats
#endif

// `x` in its first `left` lanes, and `other` in the rest.
INLINE vector first(count left, vector x, float other) {
    if (left >= LANES) return x;
    vector mixed = (vector){0} + other;
    memcpy(&mixed, (vector[]){x}, 4 * left);
    return mixed;
}

INLINE float total(vector x) {
    typedef float four __attribute__((vector_size(16)));
    union { vector whole; four parts[LANES / 4]; } split = {x};
    four sum = split.parts[0];
#pragma GCC unroll 4
    for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// For x <= 0. With x = n ln 2 + r, it is 2^n times the Taylor series of e^r, to the precision of a float.
INLINE vector exponential(vector x) {
    const float shift = 0x1.8p23f;  // Adding this rounds to an integer, which lands in the lowest bits.
    vector n = x * 1.44269504f + shift, r = x - (n - shift) * 0.693147181f;
    vector series = 1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
    return choose((words)(x < -87), (vector){0}, series * (vector)(((words)n + 127) << 23));
}
