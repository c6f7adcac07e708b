/** Runs collectives on host memory across machines, by executing schedules over links. */
package io.jccl.host.internode;
