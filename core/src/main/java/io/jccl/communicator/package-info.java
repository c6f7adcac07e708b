/**
 * Creates, splits, shrinks, grows and closes communicators. {@code CommunicatorImpl} implements the
 * API, and passes each call to the engine.
 */
package io.jccl.communicator;
