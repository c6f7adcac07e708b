/** Chooses the algorithm of a call on the GPU, and compiles it into a program for a kernel. */
package io.jccl.program;
