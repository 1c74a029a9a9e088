// A stand-in for NVIDIA's driver, libcuda.so.1, under GCC's OpenACC and OpenMP runtime.
//
// Its GPU has a memory of its own. To launch a kernel, it calls the CPU version that GCC has compiled beside it.
// It writes each copy and each launch to the file that SIMULATOR_LOG names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_FOUND = 500, MOST_BLOCKS = 256 };

typedef struct { char *start; size_t bytes; } Block;
typedef struct { void (*code)(void *); const char *name; } Kernel;

static Block on_device[MOST_BLOCKS], on_host[MOST_BLOCKS];
static void (**next_code)(void *);
static void *context;

static void note(const char *format, ...) {
    const char *path = getenv("SIMULATOR_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    va_list values;
    va_start(values, format);
    vfprintf(log, format, values);
    va_end(values);
    fclose(log);
}

static void *map_block(Block *blocks, size_t bytes) {
    for (int k = 0; k < MOST_BLOCKS; k++) {
        if (blocks[k].start) continue;
        void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED) return NULL;
        blocks[k] = (Block){start, bytes};
        return start;
    }
    return NULL;
}

static Block *block_at(const char *address) {
    for (Block *each = on_device; each < on_device + MOST_BLOCKS; each++)
        if (each->start && each->start <= address && address < each->start + each->bytes) return each;
    return NULL;
}

// main.c takes its arrays from here, so that we can hide them from a kernel.
void *simulator_allocate(size_t bytes) { return map_block(on_host, bytes); }

static void protect_host(int access) {
    for (Block *each = on_host; each->start; each++) mprotect(each->start, each->bytes, access);
}

static void on_bad_address(int number) {
    const char text[] = "Simulated GPU: an illegal memory access. Does a data clause name each array, with its full size?\n";
    _exit(write(STDERR_FILENO, text, sizeof(text) - 1) < 0 ? number : 1);
}

// A program tells the runtime the CPU versions of its kernels, in the order in which the runtime then asks for them.
void GOMP_offload_register_ver(unsigned version, void **table, int type, void *image) {
    void (*real)(unsigned, void **, int, void *) = dlsym(RTLD_NEXT, "GOMP_offload_register_ver");
    next_code = table[0];
    real(version, table, type, image);
}

int cuModuleGetFunction(Kernel **kernel, void *module, const char *name) {
    *kernel = malloc(sizeof(Kernel));
    **kernel = (Kernel){*next_code++, name};
    return SUCCESS;
}

int cuLaunchKernel(Kernel *kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared, void *stream, void ***each, void ***packed) {
    note("launch %s %u %u %u\n", kernel->name, blocks, threads_y, threads);
    sighandler_t before = signal(SIGSEGV, on_bad_address);
    protect_host(PROT_NONE);
    // OpenACC passes the arguments one by one, and OpenMP in a buffer. The first is a table of the variables.
    kernel->code(each ? *each[0] : *packed[1]);
    protect_host(PROT_READ | PROT_WRITE);
    signal(SIGSEGV, before);
    return SUCCESS;
}

int cuMemAlloc_v2(void **start, size_t bytes) {
    *start = map_block(on_device, bytes);
    // Memory that holds no zeros makes a missing copy show. The runtime's stacks are larger, and stay unused.
    if (*start && bytes < 1 << 24) memset(*start, 0x3f, bytes);
    return *start ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFree_v2(char *start) {
    Block *block = block_at(start);
    munmap(block->start, block->bytes);
    block->start = NULL;
    return SUCCESS;
}

int cuMemGetAddressRange_v2(char **start, size_t *bytes, char *address) {
    Block *block = block_at(address);
    if (!block) return NOT_FOUND;
    *start = block->start;
    *bytes = block->bytes;
    return SUCCESS;
}

static int copy(const char *direction, void *to, const void *from, size_t bytes) {
    note("%s %zu\n", direction, bytes);
    memcpy(to, from, bytes);
    return SUCCESS;
}

int cuMemcpyHtoD_v2(void *to, void *from, size_t bytes) { return copy("upload", to, from, bytes); }
int cuMemcpyDtoH_v2(void *to, void *from, size_t bytes) { return copy("download", to, from, bytes); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes) { return copy("upload", to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes) { return copy("download", to, from, bytes); }

// An H100's figures, by the numbers of cuda.h's CUdevice_attribute.
int cuDeviceGetAttribute(int *value, int attribute) {
    static const int known[128] = {[1] = 1024, [10] = 32, [12] = 65536, [16] = 132, [39] = 2048, [82] = 65536};
    *value = attribute < 128 ? known[attribute] : 0;
    return SUCCESS;
}

// Attribute 0 is the most threads in a block. The other one that is asked for is a thread's registers.
int cuFuncGetAttribute(int *value, int attribute) { return *value = attribute ? 32 : 1024, SUCCESS; }
int cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads) { return *blocks = 264, *threads = 1024, SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int *device) { return *device = 0, SUCCESS; }
int cuCtxGetDevice(int *device) { return *device = 0, SUCCESS; }
int cuDeviceGetName(char *name, int room) { return snprintf(name, room, "Simulated GPU"), SUCCESS; }
int cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cuCtxCreate_v2(void **made) { return *made = context = &context, SUCCESS; }
int cuCtxGetCurrent(void **current) { return *current = context, SUCCESS; }
int cuStreamCreate(void **stream) { return *stream = &context, SUCCESS; }
int cuStreamAddCallback(void *stream, void (*call)(void *, int, void *), void *data) {
    return call(stream, SUCCESS, data), SUCCESS;
}

// The runtime loads no driver that lacks one of these, and goes on without them or without their effect.
#define DOES_NOTHING(name) int name(void) { return SUCCESS; }
#define IS_MISSING(name) int name(void) { return NOT_FOUND; }
DOES_NOTHING(cuInit) DOES_NOTHING(cuCtxDestroy_v2) DOES_NOTHING(cuCtxPopCurrent_v2) DOES_NOTHING(cuCtxPushCurrent_v2)
DOES_NOTHING(cuCtxSynchronize) DOES_NOTHING(cuCtxSetLimit) DOES_NOTHING(cuEventCreate) DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventQuery) DOES_NOTHING(cuEventRecord) DOES_NOTHING(cuEventSynchronize) DOES_NOTHING(cuLinkAddData)
DOES_NOTHING(cuLinkComplete) DOES_NOTHING(cuLinkCreate) DOES_NOTHING(cuLinkDestroy) DOES_NOTHING(cuModuleLoadData)
DOES_NOTHING(cuModuleUnload) DOES_NOTHING(cuStreamDestroy_v2) DOES_NOTHING(cuStreamQuery)
DOES_NOTHING(cuStreamSynchronize) DOES_NOTHING(cuStreamWaitEvent)
IS_MISSING(cuDeviceTotalMem_v2) IS_MISSING(cuEventElapsedTime) IS_MISSING(cuMemAllocHost_v2) IS_MISSING(cuMemHostAlloc)
IS_MISSING(cuMemcpy) IS_MISSING(cuMemcpyDtoDAsync_v2) IS_MISSING(cuMemcpy2D_v2) IS_MISSING(cuMemcpy2DUnaligned_v2)
IS_MISSING(cuMemcpy3D_v2) IS_MISSING(cuMemFreeHost) IS_MISSING(cuMemGetInfo_v2) IS_MISSING(cuMemHostGetDevicePointer_v2)
IS_MISSING(cuModuleGetGlobal_v2) IS_MISSING(cuModuleLoad)
