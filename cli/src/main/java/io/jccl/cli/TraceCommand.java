package io.jccl.cli;

import picocli.CommandLine.Command;

/** {@code jccl trace}. */
@Command(name = "trace", description = "Merge the ranks' traces into one timeline.")
final class TraceCommand {}
