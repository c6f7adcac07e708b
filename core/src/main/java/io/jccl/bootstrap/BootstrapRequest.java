package io.jccl.bootstrap;

import io.jccl.net.BootstrapHandle;
import io.jccl.net.NearestAdapters;
import io.jccl.peers.PluginOffer;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.util.List;
import java.util.function.IntToLongFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The inputs of one rank's {@link Bootstrap}.
 *
 * @param parentProgress the number of collectives that the rank completed in the parent
 *     communicator; -1 if it has no parent
 * @param reachableAddress an address at which other ranks have reached this rank before
 * @param gpuBusId the bus id of the rank's GPU; null if it has none
 * @param rdmaPorts finds the RDMA ports that are nearest to the rank
 * @param plugin starts the rank's network plug-in, if it has one
 * @param sharesMemory false if the rank must act as a machine of its own
 * @param sharedSettings the settings that must be the same on all ranks, each an encoded {@code
 *     SharedSetting}
 * @param workspaceBytes the size of the workspace in the rank's shared state, given the number of
 *     ranks on its machine
 */
public record BootstrapRequest(
    BootstrapHandle handle,
    int rank,
    int size,
    long parentProgress,
    @Nullable InetAddress reachableAddress,
    Settings settings,
    @Nullable String gpuBusId,
    Supplier<NearestAdapters> rdmaPorts,
    Supplier<PluginOffer> plugin,
    boolean sharesMemory,
    Supplier<List<String>> sharedSettings,
    IntToLongFunction workspaceBytes,
    InitDeadline deadline) {}
