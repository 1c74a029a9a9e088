// As much of CUDA as this lab uses, for g++. It has no warp shuffles, atomics, vector types or dynamic shared memory.
#pragma once
#include <math.h>
#include <stdio.h>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time, so one copy is enough. The section tells the simulator which addresses are shared.
#define __shared__ static __attribute__((section("shared_memory")))

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }

enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
cudaError_t cudaMalloc(void** pointer, size_t bytes);
cudaError_t cudaMemset(void* to, int byte, size_t bytes);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind);
inline cudaError_t cudaFree(void*) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }

// g++ cannot read a launch, so programs.py rewrites it as: kernel * Launch(grid, block)(arguments).
void run_grid(dim3 grid, dim3 block, void (*thread)(void*), void* closure);

template <class Call> struct Pending {
    dim3 grid, block;
    Call call;
};

struct Launch {
    dim3 grid, block;
    Launch(dim3 grid, dim3 block) : grid(grid), block(block) {}
    template <class... Arguments> auto operator()(Arguments... arguments) {
        auto call = [=](auto kernel) { kernel(arguments...); };
        return Pending<decltype(call)>{grid, block, call};
    }
};

template <class Kernel, class Call> void operator*(Kernel* kernel, Pending<Call> pending) {
    auto thread = [&] { pending.call(kernel); };
    run_grid(pending.grid, pending.block, [](void* closure) { (*(decltype(thread)*)closure)(); }, &thread);
}
