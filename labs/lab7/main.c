// Fills the dish, calls your `simulate`, and times it. Usage: PROGRAM SIDE ROUNDS [FILE FOR THE RESULTS]
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ink.h"

// This exists only while the simulated GPU is loaded.
void *simulator_allocate(size_t bytes) __attribute__((weak));

static int side, rounds, done;
static double *times, *changes, *readings;

static void *allocate(size_t bytes) {
    void *memory = simulator_allocate ? simulator_allocate(bytes) : calloc(1, bytes);
    if (!memory) {
        fputs("There is not enough memory.\n", stderr);
        exit(1);
    }
    return memory;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

void report(double change, const double *line) {
    if (done < rounds) {
        times[done] = now_ms();
        changes[done] = change;
        for (int k = 0; k < side; k++) readings[done] += line[k] * line[k];
    }
    done++;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median of the times between two reports, so that starting the GPU does not count.
static double typical_round_ms(void) {
    for (int k = 0; k < rounds - 1; k++) times[k] = times[k + 1] - times[k];
    qsort(times, rounds - 1, sizeof(double), by_size);
    return times[(rounds - 1) / 2];
}

static void save(const char *path, const double *ink, const int *counts) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        perror(path);
        exit(1);
    }
    fwrite(ink, sizeof(double), (size_t)side * side, file);
    fwrite(changes, sizeof(double), rounds, file);
    fwrite(readings, sizeof(double), rounds, file);
    fwrite(counts, sizeof(int), BINS, file);
    fclose(file);
}

int main(int count, char **words) {
    side = count > 2 ? atoi(words[1]) : 0;
    rounds = count > 2 ? atoi(words[2]) : 0;
    if (side < 3 || side > 32768 || rounds < 2) {
        fprintf(stderr, "Usage: %s SIDE ROUNDS, with a side of 3 to 32768 and at least 2 rounds\n", words[0]);
        return 2;
    }
    double *ink = allocate(sizeof(double) * side * side);
    double *spare = allocate(sizeof(double) * side * side);
    int *counts = allocate(sizeof(int) * BINS);
    times = allocate(sizeof(double) * rounds);
    changes = allocate(sizeof(double) * rounds);
    readings = allocate(sizeof(double) * rounds);
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++) ink[i * side + j] = spare[i * side + j] = (i / 24 * 7 + j / 40 * 3) % 5 == 0;

    double start = now_ms();
    simulate(side, rounds, ink, spare, counts);
    double whole = now_ms() - start;
    if (done != rounds) {
        fprintf(stderr, "simulate called report %d times in %d rounds. Call it once in each.\n", done, rounds);
        return 1;
    }
    printf("%d rounds: %.1f ms in all, and %.4f ms for a typical round\n", rounds, whole, typical_round_ms());
    if (count > 3) save(words[3], ink, counts);
    return 0;
}
