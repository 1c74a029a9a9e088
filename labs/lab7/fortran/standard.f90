! Exercises: the simulation in standard Fortran, with no directives.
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
        ! BEGIN SOLUTION: one sweep, by do concurrent
        do concurrent (j = 2:n - 1, i = 2:n - 1)
            to(i, j) = 0.2d0 * (from(i, j) + from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1))
        end do
        ! END SOLUTION
    end subroutine

    real(c_double) function largest_change(n, before, after)
        integer, value :: n
        real(c_double), intent(in) :: before(n, n), after(n, n)
        real(c_double), allocatable :: in_line(:)
        integer :: j
        allocate (in_line(n), source=0d0)
        ! BEGIN SOLUTION: put each column's largest change into in_line, by do concurrent
        do concurrent (j = 1:n)
            in_line(j) = maxval(abs(after(:, j) - before(:, j)))
        end do
        ! END SOLUTION
        largest_change = maxval(in_line)
    end function

    ! by_line starts as zeros.
    subroutine count_lines(n, ink, by_line)
        integer, value :: n
        real(c_double), intent(in) :: ink(n, n)
        integer, intent(inout) :: by_line(bins, n)
        integer :: i, j
        ! BEGIN SOLUTION: count each column into its own column of by_line
        do concurrent (j = 1:n)
            block
                integer :: own_bin
                do i = 1, n
                    own_bin = min(int(ink(i, j) * bins) + 1, bins)
                    by_line(own_bin, j) = by_line(own_bin, j) + 1
                end do
            end block
        end do
        ! END SOLUTION
    end subroutine

    subroutine simulate(n, rounds, ink_given, spare_given, counts) bind(c)
        integer(c_int), value :: n, rounds
        real(c_double), intent(inout) :: ink_given(n, n), spare_given(n, n)
        integer(c_int), intent(inout) :: counts(bins)
        ! NVIDIA's compiler lets the GPU reach what is allocated in a file that it has compiled.
        real(c_double), allocatable :: ink(:, :), spare(:, :)
        integer, allocatable :: by_line(:, :)
        integer :: round
        allocate (ink, source=ink_given)
        allocate (spare, source=spare_given)
        allocate (by_line(bins, n), source=0)
        do round = 1, rounds
            call diffuse(n, ink, spare)
            call diffuse(n, spare, ink)
            call report(largest_change(n, spare, ink), ink(:, n / 2 + 1))
        end do
        call count_lines(n, ink, by_line)
        if (any(sum(by_line, dim=1) > n)) error stop "Several columns count into one histogram."
        counts = sum(by_line, dim=2)
        ink_given = ink
    end subroutine

end module
