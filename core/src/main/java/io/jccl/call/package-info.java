/** Describes one call: its arguments, its signature and its time-out. */
package io.jccl.call;
