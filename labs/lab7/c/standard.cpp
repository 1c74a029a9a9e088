// Exercises: the simulation in standard C++, with no directives.
#include <algorithm>
#include <cmath>
#include <execution>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "../ink.h"

using std::execution::par;

// The numbers 0, 1, 2 and so on. An algorithm that goes through them is a loop.
using Indices = std::vector<int>;

static void diffuse(int n, const Indices &cells, const double *from, double *to) {
    // BEGIN SOLUTION: one sweep, by std::for_each
    std::for_each(par, cells.begin(), cells.end(), [=](int cell) {
        int row = cell / n;
        int col = cell % n;
        if (row == 0 || row == n - 1 || col == 0 || col == n - 1) return;
        to[cell] = 0.2 * (from[cell] + from[cell - 1] + from[cell + 1] + from[cell - n] + from[cell + n]);
    });
    // END SOLUTION
}

static double largest_change(int n, const double *before, const double *after) {
    double largest = 0;
    // BEGIN SOLUTION: find it by std::transform_reduce
    auto larger = [](double one, double other) { return std::max(one, other); };
    auto distance = [](double one, double other) { return std::abs(one - other); };
    largest = std::transform_reduce(par, before, before + n * n, after, 0.0, larger, distance);
    // END SOLUTION
    return largest;
}

// by_line has BINS zeros for each row of the dish.
static void count_lines(int n, const Indices &rows, const double *ink, int *by_line) {
    // BEGIN SOLUTION: count each row into its own part of by_line
    std::for_each(par, rows.begin(), rows.end(), [=](int row) {
        int *own = by_line + row * BINS;
        for (int col = 0; col < n; col++) {
            own[std::min(int(ink[row * n + col] * BINS), BINS - 1)]++;
        }
    });
    // END SOLUTION
}

static Indices indices(int count) {
    Indices made(count);
    std::iota(made.begin(), made.end(), 0);
    return made;
}

void simulate(int n, int rounds, double *ink_given, double *, int *counts) {
    // NVIDIA's compiler lets the GPU reach what is allocated in a file that it has compiled.
    std::vector<double> ink(ink_given, ink_given + n * n);
    std::vector<double> spare = ink;
    std::vector<int> by_line(n * BINS);
    Indices cells = indices(n * n);
    for (int round = 0; round < rounds; round++) {
        diffuse(n, cells, ink.data(), spare.data());
        diffuse(n, cells, spare.data(), ink.data());
        report(largest_change(n, spare.data(), ink.data()), &ink[n / 2 * n]);
    }
    count_lines(n, indices(n), ink.data(), by_line.data());
    for (int *own = by_line.data(); own < by_line.data() + n * BINS; own += BINS) {
        if (std::reduce(own, own + BINS) > n) throw std::logic_error("Several rows count into one histogram.");
    }
    for (int k = 0; k < n * BINS; k++) counts[k % BINS] += by_line[k];
    std::copy(ink.begin(), ink.end(), ink_given);
}
