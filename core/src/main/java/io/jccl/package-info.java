/**
 * The whole API of jccl. Start with {@link io.jccl.Communicator}.
 *
 * <p>The interfaces here are for calling, not for implementing: later releases add methods to them.
 */
package io.jccl;
