// Runs the threads of python/diffuse.cu on the CPU, one after another.
#define __global__
struct Place { unsigned x, y, z; };
static Place threadIdx, blockIdx, blockDim, gridDim;

#include KERNEL

extern "C" void one_thread(int n, const double *before, double *after, const Place *places) {
    threadIdx = places[0];
    blockIdx = places[1];
    blockDim = places[2];
    gridDim = places[3];
    diffuse(n, before, after);
}

extern "C" void all_threads(int n, const double *before, double *after, const Place *block, const Place *grid) {
    for (unsigned y = 0; y < grid->y * block->y; y++) {
        for (unsigned x = 0; x < grid->x * block->x; x++) {
            Place places[] = {{x % block->x, y % block->y, 0}, {x / block->x, y / block->y, 0}, *block, *grid};
            one_thread(n, before, after, places);
        }
    }
}
