/** Detects dead, late and deadlocked ranks, and fails the communicator. */
package io.jccl.health;
