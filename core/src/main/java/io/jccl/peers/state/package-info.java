/** Defines the state that a rank publishes to its peers, and its layout in shared memory. */
package io.jccl.peers.state;
