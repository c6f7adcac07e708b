/** Starts, watches and restarts the rank processes of {@code jccl run}. */
package io.jccl.cli.run;
