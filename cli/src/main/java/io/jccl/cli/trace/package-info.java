/** Merges the ranks' trace files for {@code jccl trace}, into a summary and a timeline. */
package io.jccl.cli.trace;
