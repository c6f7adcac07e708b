/**
 * The logic of {@code libnccl.so.2}: NCCL's handles, groups and rules, on top of the Java API. The
 * C library calls {@link io.jccl.nccl.Nccl}, and nothing here is for Java programs.
 */
package io.jccl.nccl;
