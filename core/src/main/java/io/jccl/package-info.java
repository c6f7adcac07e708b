/**
 * The whole public API of jccl. Start with {@link io.jccl.Communicator}.
 *
 * <p>Do not implement the interfaces of this package, because later releases add methods to them.
 */
package io.jccl;
