/** Models a machine's GPUs, NICs and links as a graph, and searches it for rings and trees. */
package io.jccl.topology;
