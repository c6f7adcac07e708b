/** Runs sends and receives on host memory. */
package io.jccl.host.p2p;
