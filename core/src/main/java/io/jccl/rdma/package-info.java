/** Selects InfiniBand and RoCE ports, and runs a byte stream over their queue pairs. */
package io.jccl.rdma;
