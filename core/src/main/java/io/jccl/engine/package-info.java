/** Checks and numbers a rank's calls, and drives them to completion. */
package io.jccl.engine;
