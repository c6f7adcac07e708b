package io.jccl.cli;

import picocli.CommandLine.Command;

/** {@code jccl doctor}. */
@Command(name = "doctor", description = "Check an install.")
final class DoctorCommand {}
