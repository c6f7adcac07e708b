package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;

/** A call that cannot progress until a peer acts, with the time-out of that wait. */
public record WaitDependency(CallRecord call, int peer, Timeout timeout) {}
