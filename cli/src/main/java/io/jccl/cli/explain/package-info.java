/**
 * Splits the input of {@code jccl explain} into lines for its readers, and collects and prints
 * their findings.
 */
package io.jccl.cli.explain;
