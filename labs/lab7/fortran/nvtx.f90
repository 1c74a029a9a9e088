! NVTX for gfortran, under the names that NVIDIA's compiler gives it. Compile push.c with it.
module nvtx
    use iso_c_binding, only: c_char, c_null_char
    implicit none
    private
    public :: nvtxStartRange, nvtxEndRange

    interface
        subroutine push(name) bind(c, name="push_range")
            import c_char
            character(c_char) :: name(*)
        end subroutine
        subroutine nvtxEndRange() bind(c, name="pop_range")
        end subroutine
    end interface

contains

    subroutine nvtxStartRange(name)
        character(*), intent(in) :: name
        call push(name // c_null_char)
    end subroutine

end module
