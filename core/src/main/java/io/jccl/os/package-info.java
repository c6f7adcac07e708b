/** Calls libc, libibverbs, NVML and the other native libraries of the host. */
package io.jccl.os;
