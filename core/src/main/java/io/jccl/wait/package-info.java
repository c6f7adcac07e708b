/** Implements spinning, sleeping and waking, and starts the library's threads. */
package io.jccl.wait;
