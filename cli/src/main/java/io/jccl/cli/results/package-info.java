/** Parses the results of nccl-tests and {@code jccl perf}, and rates and compares them. */
package io.jccl.cli.results;
