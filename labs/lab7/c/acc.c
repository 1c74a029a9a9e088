// Exercises: the simulation in OpenACC.
#include <math.h>

#include "../ink.h"

static void diffuse(int n, const double *restrict from, double *restrict to) {
    for (int i = 1; i < n - 1; i++) {
        for (int j = 1; j < n - 1; j++) {
            int k = i * n + j;
            to[k] = 0.2 * (from[k] + from[k - 1] + from[k + 1] + from[k - n] + from[k + n]);
        }
    }
}

static double largest_change(int n, const double *before, const double *after) {
    double largest = 0;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            double change = fabs(after[i * n + j] - before[i * n + j]);
            if (change > largest) largest = change;
        }
    }
    return largest;
}

static void count_bins(int n, const double *ink, int *counts) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            int bin = ink[i * n + j] * BINS;
            if (bin == BINS) bin = BINS - 1;
            counts[bin]++;
        }
    }
}

void simulate(int n, int rounds, double *ink, double *spare, int *counts) {
    for (int round = 0; round < rounds; round++) {
        diffuse(n, ink, spare);
        diffuse(n, spare, ink);
        double change = largest_change(n, spare, ink);
        report(change, &ink[n / 2 * n]);
    }
    count_bins(n, ink, counts);
}
