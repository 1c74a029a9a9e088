// No simulation: each round moves the bytes of two sweeps on all cores, and computes nothing.
#include "../ink.h"

static void copy(int cells, const double *from, double *to) {
    #pragma omp parallel for schedule(static)
    for (int k = 0; k < cells; k++) to[k] = from[k];
}

void simulate(int n, int rounds, double *ink, double *spare, int *counts) {
    for (int round = 0; round < rounds; round++) {
        copy(n * n, ink, spare);
        copy(n * n, spare, ink);
        report(0, ink);
    }
}
