// What main.c and a version of the simulation know of each other.
#define BINS 16

#ifdef __cplusplus
extern "C" {
#endif

// ink and spare start with the same n * n values, and counts with BINS zeros.
void simulate(int n, int rounds, double *ink, double *spare, int *counts);

// Call it after each round, with the largest change and the middle line of the dish.
void report(double change, const double *line);

#ifdef __cplusplus
}
#endif
