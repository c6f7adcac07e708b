package io.jccl.topology;

import java.util.List;
import java.util.Optional;

/**
 * A set of rings or trees that run in parallel. Within a machine a tree is a chain, as in NCCL:
 * data is reduced towards the first GPU and then sent back.
 *
 * @param orders for each channel, its GPUs as indices into the topology's list
 * @param weight the total GB/s, with typical rates assumed for unknown links; it ranks results and
 *     is not shown in reports
 * @param bandwidth empty for fewer than two GPUs
 */
public record Channels(List<List<Integer>> orders, double weight, Optional<Bandwidth> bandwidth) {}
