/** Runs a group's small collectives on host memory as one. */
package io.jccl.host.fusion;
