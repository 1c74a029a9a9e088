! Exercises: the simulation in OpenACC.
module simulation
    use iso_c_binding, only: c_int, c_double
    implicit none
    include "ink.inc"

contains

    subroutine diffuse(n, from, to)
        integer, value :: n
        real(c_double), intent(in) :: from(n, n)
        real(c_double), intent(inout) :: to(n, n)
        integer :: i, j
        !$acc parallel loop gang vector_length(256) present(from, to)
        do j = 2, n - 1
            ! Start at the edge and skip it, so that each warp's cells start where a sector of memory does.
            !$acc loop vector
            do i = 1, n - 1
                if (i == 1) cycle
                to(i, j) = 0.2d0 * (from(i, j) + from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1))
            end do
        end do
    end subroutine

    real(c_double) function diffuse_and_compare(n, from, to)
        integer, value :: n
        real(c_double), intent(in) :: from(n, n)
        real(c_double), intent(inout) :: to(n, n)
        real(c_double) :: largest
        integer :: i, j
        largest = 0
        !$acc parallel loop gang vector_length(128) reduction(max: largest) present(from, to)
        do j = 2, n - 1
            !$acc loop vector reduction(max: largest)
            do i = 1, n - 1
                if (i == 1) cycle
                to(i, j) = 0.2d0 * (from(i, j) + from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1))
                largest = max(largest, abs(to(i, j) - from(i, j)))
            end do
        end do
        diffuse_and_compare = largest
    end function

    subroutine count_bins(n, ink, counts)
        integer, value :: n
        real(c_double), intent(in) :: ink(n, n)
        integer(c_int), intent(inout) :: counts(bins)
        integer :: i, j, bin
        !$acc parallel loop collapse(2) vector_length(128) private(bin) present(ink) copy(counts)
        do j = 1, n
            do i = 1, n
                bin = min(int(ink(i, j) * bins) + 1, bins)
                !$acc atomic update
                counts(bin) = counts(bin) + 1
            end do
        end do
    end subroutine

    subroutine simulate(n, rounds, ink, spare, counts) bind(c)
        integer(c_int), value :: n, rounds
        real(c_double), intent(inout) :: ink(n, n), spare(n, n)
        integer(c_int), intent(inout) :: counts(bins)
        real(c_double) :: change
        integer :: round
        !$acc data copy(ink) copyin(spare)
        do round = 1, rounds
            call diffuse(n, ink, spare)
            change = diffuse_and_compare(n, spare, ink)
            !$acc update self(ink(:, n / 2 + 1))
            call report(change, ink(:, n / 2 + 1))
        end do
        call count_bins(n, ink, counts)
        !$acc end data
    end subroutine

end module
