package io.jccl.plugin;

import io.jccl.net.ConnectionManager.LinkOwner;

/**
 * The user of a {@link PluginTransport}.
 *
 * @param enterGpuContext makes the rank's GPU, if it has one, current on the calling thread
 * @param wake runs, on another thread, when a connection has progressed
 */
public record PluginUser(LinkOwner owner, Runnable enterGpuContext, Runnable wake) {}
