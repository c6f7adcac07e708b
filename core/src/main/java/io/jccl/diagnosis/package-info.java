/** Writes flight records, and answers {@code jccl status}. */
package io.jccl.diagnosis;
