/** Runs collectives among the ranks of one machine, which read each other's memory. */
package io.jccl.host.direct;
