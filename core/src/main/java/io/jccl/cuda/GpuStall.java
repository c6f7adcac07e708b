package io.jccl.cuda;

import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;

/**
 * One wait of a rank for its peers, on the host or in a kernel.
 *
 * @param waitId distinguishes this wait from others in the same call, or in other replays of it
 */
record GpuStall(CallRecord call, Timeout timeout, long waitId) {}
