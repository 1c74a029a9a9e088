// The halo exchange in NVSHMEM. MPI only starts the processes, and carries the id by which they find each other.
#include <mpi.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

constexpr int ROWS = 8, COLUMNS = 64, SWEEPS = 20, STRIP = (ROWS + 2) * COLUMNS;

// BEGIN SNIPPET sweep
__global__ void sweep(const float* old, float* next, int pe, int pes) {
    int row = blockIdx.x + 1, column = threadIdx.x + 1, at = row * COLUMNS + column;
    float mean = (old[at - COLUMNS] + old[at + COLUMNS] + old[at - 1] + old[at + 1]) / 4;
    next[at] = mean;
    // The address is that of my own halo, and the last argument says whose to write.
    if (row == 1 && pe > 0)
        nvshmem_float_p(&next[(ROWS + 1) * COLUMNS + column], mean, pe - 1);
    if (row == ROWS && pe < pes - 1)
        nvshmem_float_p(&next[column], mean, pe + 1);
}
// END SNIPPET

void require(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

std::vector<float> in_one_process(std::vector<float> grid) {
    for (int step = 0; step < SWEEPS; step++) {
        const std::vector<float> old = grid;
        for (size_t at = COLUMNS; at < grid.size() - COLUMNS; at++)
            if (at % COLUMNS != 0 && at % COLUMNS != COLUMNS - 1)
                grid[at] = (old[at - COLUMNS] + old[at + COLUMNS] + old[at - 1] + old[at + 1]) / 4;
    }
    return grid;
}

bool have_peer_access(int gpus) {
    for (int from = 0; from < gpus; from++)
        for (int to = 0; to < gpus; to++) {
            if (from == to) continue;
            int can_access;
            require(cudaDeviceCanAccessPeer(&can_access, from, to));
            if (!can_access) return false;
        }
    return true;
}

void join(int pe, int pes) {
    int gpus;
    require(cudaGetDeviceCount(&gpus));
    // With its network transports off, NVSHMEM exits unless each PE can reach the memory of every other.
    if (!have_peer_access(std::min(gpus, pes))) {
        if (pe == 0) std::printf("These GPUs have no peer access, so all PEs share the first one.\n");
        gpus = 1;
    }
    require(cudaSetDevice(pe % gpus));
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (pe == 0) nvshmemx_get_uniqueid(&id);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    nvshmemx_set_attr_uniqueid_args(pe, pes, &id, &attributes);
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes)) MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
    int pe, pes;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &pe);
    MPI_Comm_size(MPI_COMM_WORLD, &pes);
    join(pe, pes);

    std::vector<float> plate((pes * ROWS + 2) * COLUMNS), found(STRIP);
    std::mt19937 generator(0);
    for (float& each : plate) each = std::uniform_real_distribution<float>()(generator);
    const int first = pe * ROWS * COLUMNS, bytes = STRIP * sizeof(float);

    // BEGIN SNIPPET loop
    float* old = (float*)nvshmem_malloc(bytes);  // every PE makes the same calls
    float* next = (float*)nvshmem_malloc(bytes);
    for (float* strip : {old, next})
        require(cudaMemcpy(strip, &plate[first], bytes, cudaMemcpyHostToDevice));
    nvshmem_barrier_all();
    for (int step = 0; step < SWEEPS; step++) {
        sweep<<<ROWS, COLUMNS - 2>>>(old, next, pe, pes);
        require(cudaDeviceSynchronize());
        nvshmem_barrier_all();  // after this, every PE's puts have landed
        std::swap(old, next);
    }
    // END SNIPPET

    require(cudaMemcpy(found.data(), old, bytes, cudaMemcpyDeviceToHost));
    const std::vector<float> expected = in_one_process(plate);
    int wrong = 0;
    for (int at = 0; at < STRIP; at++) wrong += !(std::fabs(found[at] - expected[first + at]) < 1e-5f);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (pe == 0) std::printf("%d PEs: %d points differ from one process's.\n", pes, wrong);

    nvshmem_free(old);
    nvshmem_free(next);
    nvshmem_finalize();
    MPI_Finalize();
    return wrong != 0;
}
