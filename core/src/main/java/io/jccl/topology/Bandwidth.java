package io.jccl.topology;

import java.util.OptionalDouble;

/**
 * What a set of rings carries together.
 *
 * @param rate GB/s one way, if the rates of their links are known: the bus bandwidth that a ring
 *     all-reduce cannot pass. The links between NUMA nodes are left out, since nothing gives
 *     theirs.
 * @param nvLinks the same as a number of NVLinks, if they use nothing else; otherwise 0
 * @param limit the link that fills up first, in words
 * @param farthest the worst path between two neighbours
 */
public record Bandwidth(OptionalDouble rate, double nvLinks, String limit, Route farthest) {}
