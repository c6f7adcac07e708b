/**
 * Lets ranks agree on the members of the communicator that {@code shrink} or {@code grow} returns.
 */
package io.jccl.consensus;
