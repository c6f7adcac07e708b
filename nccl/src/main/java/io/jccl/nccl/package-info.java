/**
 * Implements the logic of {@code libnccl.so.2}: NCCL's handles, groups and rules, on top of the
 * Java API. The C library calls {@link io.jccl.nccl.Nccl}. Nothing here is meant for Java programs.
 */
package io.jccl.nccl;
