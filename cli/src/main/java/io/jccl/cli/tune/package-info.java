/** Measures the algorithms on a cluster for {@code jccl tune}, and writes the tuning file. */
package io.jccl.cli.tune;
