/** Holds what the three kinds of operation on host memory share. */
package io.jccl.host;
