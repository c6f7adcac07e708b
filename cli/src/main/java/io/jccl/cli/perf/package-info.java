/** Times and checks collectives for {@code jccl perf}, with the flags and output of nccl-tests. */
package io.jccl.cli.perf;
