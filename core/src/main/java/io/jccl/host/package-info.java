/**
 * Holds what direct collectives, inter-node collectives and point-to-point transfers on host memory
 * share.
 */
package io.jccl.host;
