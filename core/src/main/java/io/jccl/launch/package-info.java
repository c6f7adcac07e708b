/** Derives a process's rank and bootstrap handle from the launcher that started it. */
package io.jccl.launch;
