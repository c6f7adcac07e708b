#include "api.h"

namespace emulator {

API cuGetErrorName(int result, const char** name) {
  switch (result) {
    case SUCCESS: *name = "CUDA_SUCCESS"; return SUCCESS;
#define NAME(error, number) \
  case number: *name = "CUDA_ERROR_" #error; return SUCCESS;
      EACH_ERROR(NAME)
  }
  *name = nullptr;
  return INVALID_VALUE;
}

API cuGetErrorString(int result, const char** text) { return cuGetErrorName(result, text); }

}  // namespace emulator
