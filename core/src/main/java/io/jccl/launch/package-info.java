/** Finds a process's rank and its bootstrap handle from the launcher that started it. */
package io.jccl.launch;
