// The host side of every CUDA C++ program in this lab. Link it with a file that defines launch().
//
//   PROGRAM once ROWS COLS                    one launch, for a profiler or a sanitizer to watch
//   PROGRAM time ROWS COLS                    time the launch, and a plain copy of the same matrix
//   PROGRAM test STEPS [FILE ROWS COLS]...    replace the floats in each file by the result of STEPS launches
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

void launch(const float* in, float* out, int rows, int cols);

static void require(bool ok, const char* message) {
    if (ok) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

static void wait_for_gpu() {
    check(cudaGetLastError());       // a launch that was refused
    check(cudaDeviceSynchronize());  // a kernel that failed while it ran
}

struct Matrices {
    int rows, cols;
    size_t bytes;
    std::vector<float> host;
    float *in, *out;

    Matrices(const char* height, const char* width) : rows(atoi(height)), cols(atoi(width)) {
        require(rows > 0 && cols > 0, "ROWS and COLS must be positive numbers");
        host.resize(size_t(rows) * cols);
        bytes = host.size() * sizeof(float);
        check(cudaMalloc((void**)&in, bytes));
        check(cudaMalloc((void**)&out, bytes));
        check(cudaMemset(out, 0xFF, bytes));  // NaN, so that an element which nobody wrote stands out
    }
    ~Matrices() { cudaFree(in), cudaFree(out); }
    void upload() { check(cudaMemcpy(in, host.data(), bytes, cudaMemcpyHostToDevice)); }
    void run() { launch(in, out, rows, cols); }
};

template <class Work>
static void print_time(const char* name, size_t bytes, Work work) {
    std::vector<double> samples;
    for (int sample = 0; sample < 7; ++sample) {
        work();
        wait_for_gpu();
        auto start = std::chrono::steady_clock::now();
        for (int call = 0; call < 20; ++call) work();
        wait_for_gpu();
        samples.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(samples.begin(), samples.end());
    double ms = samples[3] / 20;
    printf("%s: %.5f ms, %.0f GB/s\n", name, ms, 2 * bytes / ms / 1e6);
}

static void test(int steps, const char* path, Matrices&& m) {
    FILE* file = fopen(path, "r+b");
    require(file && fread(m.host.data(), 1, m.bytes, file) == m.bytes, "cannot read the matrix");
    m.upload();
    for (int step = 0; step < steps; ++step) {
        m.run();
        std::swap(m.in, m.out);
    }
    wait_for_gpu();
    check(cudaMemcpy(m.host.data(), m.in, m.bytes, cudaMemcpyDeviceToHost));
    rewind(file);
    require(fwrite(m.host.data(), 1, m.bytes, file) == m.bytes && fclose(file) == 0, "cannot write the matrix");
}

int main(int count, char** words) {
    std::string mode = count > 1 ? words[1] : "";
    if (mode == "test") {
        for (int i = 3; i + 2 < count; i += 3) test(atoi(words[2]), words[i], Matrices(words[i + 1], words[i + 2]));
        return 0;
    }
    require(count == 4 && (mode == "once" || mode == "time"), "usage: PROGRAM once|time ROWS COLS");
    Matrices m(words[2], words[3]);
    for (size_t i = 0; i < m.host.size(); ++i) m.host[i] = i % 1009;
    m.upload();
    if (mode == "time") {
        print_time("kernel", m.bytes, [&] { m.run(); });
        print_time("copy", m.bytes, [&] { check(cudaMemcpy(m.out, m.in, m.bytes, cudaMemcpyDeviceToDevice)); });
    } else {
        m.run();
        wait_for_gpu();
        puts("The kernel ran, and CUDA reported no error.");
    }
}
