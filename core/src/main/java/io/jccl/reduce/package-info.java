/** Reduces several inputs into one output on the CPU, with scalar and SIMD kernels. */
package io.jccl.reduce;
