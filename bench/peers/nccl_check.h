// Ends the process unless a call of CUDA or NCCL, or a check, gives 0.
#pragma once

#include <cstdio>
#include <cstdlib>

#define OK(call)                                                               \
  do {                                                                         \
    if (int code = (int)(call)) {                                              \
      fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, code); \
      _Exit(1);                                                                \
    }                                                                          \
  } while (0)
