package io.jccl.cli;

import picocli.CommandLine.Command;

/** {@code jccl exec}. */
@Command(name = "exec", description = "Run a program with jccl as its libnccl.so.2.")
final class ExecCommand {}
