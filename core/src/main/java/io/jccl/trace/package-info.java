/** Writes the log, the counters and the traces. */
package io.jccl.trace;
