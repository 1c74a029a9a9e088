// The running sum along each row of a matrix. It has faults, for 05_debugging to find.
// BEGIN SNIPPET running_sum
constexpr int WIDTH = 128;

__global__ void running_sum(const float* in, float* out, int cols) {
    __shared__ float sums[WIDTH];
    int t = threadIdx.x, row = blockIdx.x;
    float carried = 0;  // the total of the earlier pieces of this row
    for (int start = 0; start < cols; start += WIDTH) {
        int col = start + t;
        sums[t] = col < cols ? in[row * cols + col] : 0;
        __syncthreads();
        for (int gap = 1; gap < WIDTH; gap *= 2) {
            if (t >= gap) sums[t] += sums[t - gap];
            __syncthreads();
        }
        if (col < cols) out[row * cols + col] = carried + sums[t];
        carried += sums[WIDTH - 1];
    }
}

void launch(const float* in, float* out, int rows, int cols) {
    running_sum<<<rows, WIDTH>>>(in, out, cols);
}
// END SNIPPET
