! Exercises: the simulation in OpenMP's target directives.
module simulation
    use iso_c_binding, only: c_int, c_double
    implicit none
    include "ink.inc"

contains

    ! Write one sweep of `from` into `to`, and find the largest change.
    subroutine sweep(n, from, to, largest)
        integer, value :: n
        real(c_double), intent(in) :: from(n, n)
        real(c_double), intent(inout) :: to(n, n)
        real(c_double), intent(out) :: largest
        integer :: cell, i, j
        largest = 0
        ! BEGIN SOLUTION: one sweep on the GPU, which also finds the largest change
        ! One loop, since GCC 12 gives no lanes to a simd loop that has collapse(2).
        !$omp target teams distribute parallel do simd private(i, j) reduction(max: largest) &
        !$omp& map(to: from) map(tofrom: to, largest)
        do cell = 0, (n - 2)**2 - 1
            i = 2 + mod(cell, n - 2)
            j = 2 + cell / (n - 2)
            to(i, j) = 0.2d0 * (from(i, j) + from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1))
            largest = max(abs(to(i, j) - from(i, j)), largest)
        end do
        ! END SOLUTION
    end subroutine

    subroutine count_bins(n, ink, counts)
        integer, value :: n
        real(c_double), intent(in) :: ink(n, n)
        integer(c_int), intent(inout) :: counts(bins)
        integer :: cell, i, j, bin
        ! BEGIN SOLUTION: count the cells in each bin, on the GPU
        !$omp target teams distribute parallel do simd private(i, j, bin) map(to: ink) map(tofrom: counts)
        do cell = 0, n * n - 1
            i = 1 + mod(cell, n)
            j = 1 + cell / n
            bin = min(int(ink(i, j) * bins) + 1, bins)
            !$omp atomic update
            counts(bin) = counts(bin) + 1
        end do
        ! END SOLUTION
    end subroutine

    subroutine simulate(n, rounds, ink, spare, counts) bind(c)
        integer(c_int), value :: n, rounds
        real(c_double), intent(inout) :: ink(n, n), spare(n, n)
        integer(c_int), intent(inout) :: counts(bins)
        real(c_double) :: change
        integer :: round
        ! BEGIN SOLUTION: the rounds and the count, with both arrays kept on the GPU
        !$omp target data map(tofrom: ink) map(to: spare)
        do round = 1, rounds
            call sweep(n, ink, spare, change)
            call sweep(n, spare, ink, change)
            !$omp target update from(ink(:, n / 2 + 1))
            call report(change, ink(:, n / 2 + 1))
        end do
        call count_bins(n, ink, counts)
        !$omp end target data
        ! END SOLUTION
    end subroutine

end module
