package io.jccl.topology;

import java.util.List;
import java.util.Optional;

/**
 * Rings or trees that work side by side. Within a machine a tree is a chain, as in NCCL: data is
 * reduced towards its first GPU and sent back.
 *
 * @param orders indices of the topology's GPUs
 * @param weight their total GB/s with usual rates for the unknown ones: for choosing, not reporting
 * @param bandwidth empty for fewer than two GPUs
 */
public record Channels(List<List<Integer>> orders, double weight, Optional<Bandwidth> bandwidth) {}
