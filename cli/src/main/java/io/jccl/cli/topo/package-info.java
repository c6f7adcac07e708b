/** Analyzes a machine's topology for {@code jccl topo}, and reports it as text, JSON or SVG. */
package io.jccl.cli.topo;
