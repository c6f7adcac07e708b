package io.jccl.topology;

import java.util.OptionalDouble;

/**
 * The combined bandwidth of a set of rings.
 *
 * @param rate GB/s in one direction, if the rates of the links are known. It bounds the bus
 *     bandwidth of a ring all-reduce. Links between NUMA nodes are ignored, because neither sysfs
 *     nor a topology file gives their rate.
 * @param nvLinks the bandwidth as a number of NVLinks, or 0 if the rings also use other links
 * @param bottleneck a description of the link that saturates first
 * @param farthest the worst path between two GPUs that are adjacent in a ring
 */
public record Bandwidth(OptionalDouble rate, double nvLinks, String bottleneck, Route farthest) {}
