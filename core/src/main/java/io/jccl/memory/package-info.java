/** Implements host buffers, and the reference-counted allocations behind them. */
package io.jccl.memory;
