// Exercises: the simulation in OpenMP's target directives.
#include <math.h>

#include "../ink.h"

// Write one sweep of `from` into `to`, and return the largest change.
static double sweep(int n, const double *restrict from, double *restrict to) {
    double largest = 0;
    // BEGIN SOLUTION: one sweep on the GPU, which also finds the largest change
    // One loop, since GCC 12 gives no lanes to a simd loop that has collapse(2).
    int inner = n - 2;
    #pragma omp target teams distribute parallel for simd reduction(max : largest) \
        map(to : from[0:n * n]) map(tofrom : to[0:n * n], largest)
    for (int cell = 0; cell < inner * inner; cell++) {
        int row = 1 + cell / inner;
        int col = 1 + cell % inner;
        int at = row * n + col;
        double mean = 0.2 * (from[at] + from[at - 1] + from[at + 1] + from[at - n] + from[at + n]);
        double moved = fabs(mean - from[at]);
        if (moved > largest) largest = moved;
        to[at] = mean;
    }
    // END SOLUTION
    return largest;
}

static void count_bins(int n, const double *ink, int *counts) {
    // BEGIN SOLUTION: count the cells in each bin, on the GPU
    #pragma omp target teams distribute parallel for simd map(to : ink[0:n * n]) map(tofrom : counts[0:BINS])
    for (int at = 0; at < n * n; at++) {
        int slot = ink[at] < 1 ? ink[at] * BINS : BINS - 1;
        #pragma omp atomic update
        counts[slot] += 1;
    }
    // END SOLUTION
}

void simulate(int n, int rounds, double *ink, double *spare, int *counts) {
    // BEGIN SOLUTION: the rounds and the count, with both arrays kept on the GPU
    #pragma omp target data map(tofrom : ink[0:n * n]) map(to : spare[0:n * n])
    {
        for (int turn = 0; turn < rounds; turn++) {
            sweep(n, ink, spare);
            double largest = sweep(n, spare, ink);
            #pragma omp target update from(ink[n / 2 * n:n])
            report(largest, ink + n / 2 * n);
        }
        count_bins(n, ink, counts);
    }
    // END SOLUTION
}
