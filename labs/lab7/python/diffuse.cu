// Exercise: one sweep in CUDA C++. This is what one thread does.
extern "C" __global__ void diffuse(int n, const double *before, double *after) {
    // BEGIN SOLUTION: find this thread's cell, and write it unless it is on or beyond the border
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    int own = y * n + x;
    after[own] = 0.2 * (before[own] + before[own - 1] + before[own + 1] + before[own - n] + before[own + n]);
    // END SOLUTION
}
