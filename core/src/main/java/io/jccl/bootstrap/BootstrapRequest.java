package io.jccl.bootstrap;

import io.jccl.net.BootstrapHandle;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.util.List;
import java.util.function.IntToLongFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What a rank brings to a {@link Bootstrap}.
 *
 * @param legacy as in {@code Peers#legacy}
 * @param proven an address at which other ranks have reached it before
 * @param sharesMemory false if it must be a machine of its own
 * @param terms the settings that must be the same on all machines, as {@code NAME=value}
 * @param workspaceBytes what its board must hold, by the number of ranks on its machine
 */
public record BootstrapRequest(
    BootstrapHandle handle,
    int rank,
    int size,
    long legacy,
    @Nullable InetAddress proven,
    Settings settings,
    boolean sharesMemory,
    Supplier<List<String>> terms,
    IntToLongFunction workspaceBytes,
    InitDeadline deadline) {}
