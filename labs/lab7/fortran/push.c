// NVTX's functions are in its header, so Fortran needs these to link to.
#include <nvtx3/nvToolsExt.h>

void push_range(const char *name) { nvtxRangePushA(name); }
void pop_range(void) { nvtxRangePop(); }
