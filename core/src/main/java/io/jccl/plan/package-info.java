/**
 * Chooses the algorithm, channels and segment size of a call, from a cost model or a tuning file.
 */
package io.jccl.plan;
