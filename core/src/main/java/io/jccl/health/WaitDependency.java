package io.jccl.health;

import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;

/** A call that cannot go on until a peer acts, and how long it may wait for that. */
public record WaitDependency(CallRecord call, int peer, Timeout timeout) {}
