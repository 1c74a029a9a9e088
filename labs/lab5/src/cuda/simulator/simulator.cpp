// Runs a kernel on the CPU: one block at a time, and each of its threads in turn, from one barrier to the next.
// With -fsanitize=thread, g++ calls a hook before each of the kernel's loads and stores. We supply those hooks, to find
// stray addresses and races, and to count sectors and bank conflicts. Nothing here says how long a GPU would take.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "cuda_runtime.h"

#define CALLER ((char*)__builtin_return_address(0) - 1)

dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char __start_shared_memory[] __attribute__((weak)), __stop_shared_memory[] __attribute__((weak));

namespace {

enum Kind { LOAD, STORE, SHARED };
struct Touch { int thread = -1; void* code; };
struct Thread { ucontext_t context; bool done; char stack[1 << 15]; };

constexpr size_t MARGIN = 1 << 26;  // unused addresses on both sides of an allocation, where a stray access lands
std::vector<std::pair<char*, size_t>> allocations;
Thread threads[1024];
ucontext_t scheduler;
int current = -1;
void (*body)(void*);
void* body_closure;

// Since the last barrier. A request is one warp's nth visit to one load or store in the code.
std::map<void*, int> visits;
std::map<std::tuple<Kind, int, void*, int>, std::set<size_t>> requests;
std::map<char*, Touch> readers, writers;
void* barrier;

std::set<std::pair<void*, void*>> races;
long request_count[3], cost[3];

void watch_shared(char* address, bool writes, void* code) {
    auto report = [&](Touch other, const char* did) {
        if (other.thread < 0 || other.thread == current || !races.insert({other.code, code}).second) return;
        fprintf(stderr, "Race reported between a %s by thread %d at %p and a %s by thread %d at %p\n", did,
                other.thread, other.code, writes ? "write" : "read", current, code);
    };
    report(writers[address], "write");
    if (writes) report(readers[address], "read");
    Touch& first = (writes ? writers : readers)[address];
    if (first.thread < 0) first = {current, code};
}

void watch(char* address, size_t size, bool writes, void* code) {
    if (current < 0) return;
    auto note = [&](Kind kind) { requests[{kind, current / 32, code, visits[code]++}].insert(size_t(address)); };
    if (address >= __start_shared_memory && address < __stop_shared_memory) {
        watch_shared(address, writes, code);
        return note(SHARED);
    }
    for (auto [start, bytes] : allocations) {
        if (address >= start && address + size <= start + bytes) return note(writes ? STORE : LOAD);
        if (address < start - MARGIN || address >= start + bytes + MARGIN) continue;
        fprintf(stderr, "Invalid __global__ %s at %p by thread (%u,%u) in block (%u,%u):\n  index %td, in %zu floats\n",
                writes ? "write" : "read", code, threadIdx.x, threadIdx.y, blockIdx.x, blockIdx.y,
                (address - start) / 4, bytes / 4);
        _Exit(1);
    }
}

void count_requests() {
    for (auto& [key, addresses] : requests) {
        std::set<size_t> sectors;
        int banks[32] = {};
        for (size_t address : addresses) sectors.insert(address / 32), ++banks[address / 4 % 32];
        Kind kind = std::get<0>(key);
        request_count[kind] += 1;
        cost[kind] += kind == SHARED ? *std::max_element(banks, banks + 32) : sectors.size();
    }
    requests.clear(), readers.clear(), writers.clear();
    barrier = nullptr;
}

dim3 place(unsigned index, dim3 size) { return {index % size.x, index / size.x % size.y, index / size.x / size.y}; }

void run_block(int size) {
    std::fill(__start_shared_memory, __stop_shared_memory, char(0xFF));  // NaN: a GPU does not clear it either
    for (Thread* thread = threads; thread < threads + size; ++thread) {
        thread->done = false;
        getcontext(&thread->context);
        thread->context.uc_stack = {thread->stack, 0, sizeof thread->stack};
        thread->context.uc_link = &scheduler;
        makecontext(&thread->context, [] { body(body_closure), threads[current].done = true; }, 0);
    }
    for (int running = size; running > 0; count_requests()) {
        for (current = 0; current < size; ++current) {
            if (threads[current].done) continue;
            threadIdx = place(current, blockDim);
            visits.clear();
            swapcontext(&scheduler, &threads[current].context);
            running -= threads[current].done;
        }
    }
    current = -1;
}

}  // namespace

void __syncthreads() {
    if (barrier && barrier != CALLER) {
        fprintf(stderr, "Threads of one block wait at different barriers: %p and %p\n", barrier, CALLER);
        _Exit(1);
    }
    barrier = CALLER;
    swapcontext(&threads[current].context, &scheduler);
}

void run_grid(dim3 grid, dim3 block, void (*thread)(void*), void* closure) {
    unsigned blocks = grid.x * grid.y * grid.z, size = block.x * block.y * block.z;
    if (blocks == 0 || size == 0 || size > 1024) {
        fputs("invalid configuration: a launch needs at least one block, of 1 to 1024 threads\n", stderr);
        _Exit(1);
    }
    gridDim = grid, blockDim = block, body = thread, body_closure = closure;
    for (unsigned index = 0; index < blocks; ++index) blockIdx = place(index, grid), run_block(size);
    if (!races.empty()) _Exit(1);
    printf("simulated: %ld %ld %ld %ld %ld %ld\n", request_count[LOAD], cost[LOAD], request_count[STORE], cost[STORE],
           request_count[SHARED], cost[SHARED]);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* region = mmap(nullptr, bytes + 2 * MARGIN, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (region == MAP_FAILED) perror("cudaMalloc"), _Exit(1);
    *pointer = allocations.emplace_back((char*)region + MARGIN, bytes).first;
    return cudaSuccess;
}
cudaError_t cudaMemset(void* to, int byte, size_t bytes) { return memset(to, byte, bytes), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
    return memcpy(to, from, bytes), cudaSuccess;
}

#define HOOKS(size)                                                                \
    void __tsan_read##size(char* address) { watch(address, size, false, CALLER); } \
    void __tsan_write##size(char* address) { watch(address, size, true, CALLER); }
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* address, size_t size) { watch(address, size, false, CALLER); }
void __tsan_write_range(char* address, size_t size) { watch(address, size, true, CALLER); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}
