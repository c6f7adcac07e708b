/** Groups the benchmarks, logs and topologies in the input of {@code jccl explain} into jobs. */
package io.jccl.cli.nccl;
