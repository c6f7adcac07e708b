/** Reduces several inputs into one output on the CPU, with plain loops and with the Vector API. */
package io.jccl.reduce;
