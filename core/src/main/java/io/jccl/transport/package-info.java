/** Carries ordered messages between two ranks, over TCP, RDMA or shared memory. */
package io.jccl.transport;
