package io.jccl.bootstrap;

import io.jccl.UniqueId;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.ServerHost;
import io.jccl.net.Frame;
import io.jccl.net.ListenAddress;
import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import java.io.DataInput;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Encodes and decodes the content of a {@link UniqueId}, which follows its format version, and
 * starts and stops serving new ids. The content says who runs the bootstrap server, and holds the
 * secret. If the id's creator runs the server, the content ends with its {@link ListenAddress}.
 */
public final class UniqueIdCodec {
  private static final int AT_CREATOR = 0;
  private static final int AT_COMM_ID = 1;
  private static final int AT_COMM_ID_WITHOUT_SECRET = 2;

  private UniqueIdCodec() {}

  /** Returns the content of a new id, and starts to serve its ranks in this process. */
  public static byte[] create(Settings settings) {
    Secret secret = Secret.random();
    ListenAddress listenAddress = BootstrapServer.serveId(secret, null, settings);
    Frame.Body content =
        out -> {
          out.writeByte(AT_CREATOR);
          secret.writeTo(out);
          listenAddress.writeTo(out);
        };
    return content.toBytes();
  }

  /**
   * Starts to serve ranks that are all in this process, and returns their bootstrap handle. They
   * need no id.
   */
  public static BootstrapHandle createHandle(Settings settings) {
    Secret secret = Secret.random();
    return BootstrapHandle.ofCreator(
        secret, BootstrapServer.serveId(secret, null, settings).routes());
  }

  /**
   * Starts to serve the ranks that hold a secret, without creating an id. Returns the address to
   * which they should connect.
   */
  public static ListenAddress serve(
      Secret secret, @Nullable InetAddress reachableAddress, Settings settings) {
    return BootstrapServer.serveId(secret, reachableAddress, settings);
  }

  /** Stops serving a secret, without waiting for ranks that have not connected yet. */
  public static void revoke(Secret secret) {
    BootstrapServer.dismissId(BootstrapHandle.ofCreator(secret, List.of()), 0);
  }

  /** Returns the content of the id for {@code NCCL_COMM_ID}, which is the same in every process. */
  public static byte[] atCommId(Optional<byte[]> jobSecret) {
    Frame.Body content =
        out -> {
          out.writeByte(jobSecret.isPresent() ? AT_COMM_ID : AT_COMM_ID_WITHOUT_SECRET);
          Secret.of(jobSecret.map(HexFormat.of()::formatHex).orElse("")).derive("id").writeTo(out);
        };
    return content.toBytes();
  }

  public static BootstrapHandle handle(UniqueId id, Settings settings) {
    byte[] bytes = HexFormat.of().parseHex(id.toString());
    return handle(Arrays.copyOfRange(bytes, 1, bytes.length), settings);
  }

  /** Decodes an id's content into a bootstrap handle. */
  public static BootstrapHandle handle(byte[] content, Settings settings) {
    DataInput in = Frame.fieldsOf(content);
    try {
      int serverHost = in.readByte();
      Secret secret = Secret.readFrom(in);
      if (serverHost == AT_CREATOR) {
        return BootstrapHandle.ofCreator(secret, ListenAddress.readFrom(in).routes());
      }
      InetSocketAddress address =
          settings
              .find(Settings.COMM_ID)
              .orElseThrow(
                  () -> Errors.usage("the id was made with NCCL_COMM_ID; set that on all ranks"));
      String label = "port " + address.getPort();
      return new BootstrapHandle(
          secret.derive(label),
          label,
          List.of(address),
          serverHost == AT_COMM_ID ? ServerHost.RANK_ZERO : ServerHost.NONE_NO_SECRET);
    } catch (IOException e) {
      throw new IllegalArgumentException("the id is not one that UniqueId.create() made", e);
    }
  }
}
