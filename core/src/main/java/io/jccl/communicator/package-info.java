/**
 * Creates, reshapes and closes communicators. {@code CommunicatorImpl} implements the API, and
 * hands each call to the engine.
 */
package io.jccl.communicator;
