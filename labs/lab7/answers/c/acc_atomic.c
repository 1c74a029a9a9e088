// Exercises: the simulation in OpenACC.
#include <math.h>

#include "../ink.h"

static void diffuse(int n, const double *restrict from, double *restrict to) {
    #pragma acc parallel loop collapse(2) vector_length(128) present(from[0:n * n], to[0:n * n])
    for (int i = 1; i < n - 1; i++) {
        for (int j = 1; j < n - 1; j++) {
            int k = i * n + j;
            to[k] = 0.2 * (from[k] + from[k - 1] + from[k + 1] + from[k - n] + from[k + n]);
        }
    }
}

static double diffuse_and_compare(int n, const double *restrict from, double *restrict to) {
    double largest = 0;
    #pragma acc parallel loop collapse(2) vector_length(128) reduction(max : largest) present(from[0:n * n], to[0:n * n])
    for (int i = 1; i < n - 1; i++) {
        for (int j = 1; j < n - 1; j++) {
            int k = i * n + j;
            double mean = 0.2 * (from[k] + from[k - 1] + from[k + 1] + from[k - n] + from[k + n]);
            double change = fabs(mean - from[k]);
            if (change > largest) largest = change;
            to[k] = mean;
        }
    }
    return largest;
}

static void count_bins(int n, const double *ink, int *counts) {
    #pragma acc parallel loop collapse(2) vector_length(128) present(ink[0:n * n]) copy(counts[0:BINS])
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            int bin = ink[i * n + j] * BINS;
            if (bin == BINS) bin = BINS - 1;
            #pragma acc atomic update
            counts[bin]++;
        }
    }
}

void simulate(int n, int rounds, double *ink, double *spare, int *counts) {
    #pragma acc data copy(ink[0:n * n]) copyin(spare[0:n * n])
    {
        for (int round = 0; round < rounds; round++) {
            diffuse(n, ink, spare);
            double change = diffuse_and_compare(n, spare, ink);
            #pragma acc update self(ink[n / 2 * n:n])
            report(change, &ink[n / 2 * n]);
        }
        count_bins(n, ink, counts);
    }
}
