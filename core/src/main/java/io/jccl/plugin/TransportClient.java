package io.jccl.plugin;

import io.jccl.net.ConnectionManager.LinkOwner;

/**
 * The side of a rank that a {@link PluginTransport} serves: its host calls or its proxy thread.
 *
 * @param enterGpuContext makes the rank's GPU, if it has one, current on the calling thread
 * @param wake runs, on another thread, when a connection has progressed
 */
public record TransportClient(LinkOwner owner, Runnable enterGpuContext, Runnable wake) {}
