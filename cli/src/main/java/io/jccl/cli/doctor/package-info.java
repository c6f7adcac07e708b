/** Checks a machine's setup and a job's links for {@code jccl doctor}. */
package io.jccl.cli.doctor;
