package io.jccl.control;

import io.jccl.call.CallRecord;
import io.jccl.call.Timeout;

/** A call that cannot go on until a peer acts, and how long it may wait for that. */
public record Dependency(CallRecord call, int peer, Timeout timeout) {}
