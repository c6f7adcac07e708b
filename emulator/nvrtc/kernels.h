#pragma once
#include <string>

namespace emulator {

// Turns preprocessed CUDA C++ into C++ that exports a Kernel for each __global__ function.
std::string exportKernels(std::string source);

}  // namespace emulator
