/** Holds a rank's control connections to the other ranks, and maps the memory that they share. */
package io.jccl.peers;
