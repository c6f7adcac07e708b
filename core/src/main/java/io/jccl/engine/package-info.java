/** Checks and numbers a rank's calls, and progresses them to completion. */
package io.jccl.engine;
