# The commands of the first three lessons. For example: make bin/acc FOLDER=fortran
FOLDER = $(firstword $(wildcard c fortran))

ifeq ($(FOLDER),fortran)
COMPILER = gfortran
ENDING = f90
else
COMPILER = gcc
ENDING = c
endif

bin/acc: OPTIONS = -fopenacc @gpu.flags
bin/cores: OPTIONS = -fopenmp -foffload=disable -lm

bin/acc bin/cores bin/serial: bin/%: $(FOLDER)/%.$(ENDING) main.c ink.h gpu.flags
	@mkdir -p bin
	$(COMPILER) -O2 main.c $< $(OPTIONS) -o $@

# Each file is named, because a pattern could also match a file that you wrote.
BUILT = serial ranges crash cores acc target standard standard_gpu cuda main.o

.PHONY: clean
clean:
	@rm -f $(addprefix bin/,$(BUILT)) simulation.mod nvtx.mod
