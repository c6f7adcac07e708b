/** Defines the {@code jccl} command and its subcommands. */
package io.jccl.cli;
