/** Runs calls on GPU memory, through the CUDA driver and kernels that NVRTC compiles. */
package io.jccl.cuda;
