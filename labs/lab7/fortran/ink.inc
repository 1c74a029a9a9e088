! What a version of the simulation knows of main.c.
integer, parameter :: bins = 16

interface
    ! Call it after each round, with the largest change and the middle line of the dish.
    subroutine report(change, line) bind(c)
        import c_double
        real(c_double), value :: change
        real(c_double), intent(in) :: line(*)
    end subroutine
end interface
