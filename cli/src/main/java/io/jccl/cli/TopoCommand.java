package io.jccl.cli;

import picocli.CommandLine.Command;

/** {@code jccl topo}. */
@Command(name = "topo", description = "Show how a machine's GPUs and NICs are wired.")
final class TopoCommand {}
