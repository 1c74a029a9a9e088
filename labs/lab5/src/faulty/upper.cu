// Keeps what is above a matrix's diagonal, and zeroes the rest. It has faults, for 05_debugging to find.
// BEGIN SNIPPET upper
__global__ void upper(const float* in, float* out, int count, int cols) {
    int first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (first >= count) return;
    for (int i = first; i < first + 4; ++i) {
        bool above = i % cols > i / cols;
        out[i] = above ? in[i] : 0.0f;
    }
}

void launch(const float* in, float* out, int rows, int cols) {
    int count = rows * cols, threads = count / 4;
    upper<<<(threads + 255) / 256, 256>>>(in, out, count, cols);
}
// END SNIPPET
