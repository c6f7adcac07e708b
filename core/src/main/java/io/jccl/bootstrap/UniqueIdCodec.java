package io.jccl.bootstrap;

import io.jccl.UniqueId;
import io.jccl.net.BootstrapHandle;
import io.jccl.net.BootstrapHandle.Host;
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
 * What a {@link UniqueId} holds after its format's version: who hosts the meeting, the secret, and
 * the creator's {@link ListenAddress} if that is the host.
 */
public final class UniqueIdCodec {
  private static final int AT_CREATOR = 0;
  private static final int AT_COMM_ID = 1;
  private static final int AT_COMM_ID_WITHOUT_SECRET = 2;

  private UniqueIdCodec() {}

  /** The content of a new id, for whose ranks this process now listens. */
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

  /** An invitation that needs no id, since it stays in this process, which now listens. */
  public static BootstrapHandle invite(Settings settings) {
    Secret secret = Secret.random();
    return BootstrapHandle.ofCreator(
        secret, BootstrapServer.serveId(secret, null, settings).routes());
  }

  /** Listens for the holders of a secret that needs no id, and says where they should call. */
  public static ListenAddress serve(
      Secret secret, @Nullable InetAddress proven, Settings settings) {
    return BootstrapServer.serveId(secret, proven, settings);
  }

  /** Stops that, and waits for no rank that has yet to come. */
  public static void revoke(Secret secret) {
    BootstrapServer.dismissId(BootstrapHandle.ofCreator(secret, List.of()), 0);
  }

  /** The content of the id that every process makes alike when {@code NCCL_COMM_ID} is set. */
  public static byte[] atCommId(Optional<byte[]> job) {
    Frame.Body content =
        out -> {
          out.writeByte(job.isPresent() ? AT_COMM_ID : AT_COMM_ID_WITHOUT_SECRET);
          Secret.of(job.map(HexFormat.of()::formatHex).orElse("")).derive("id").writeTo(out);
        };
    return content.toBytes();
  }

  public static BootstrapHandle handle(UniqueId id, Settings settings) {
    byte[] bytes = HexFormat.of().parseHex(id.toString());
    return handle(Arrays.copyOfRange(bytes, 1, bytes.length), settings);
  }

  /** The invitation in an id's content. */
  public static BootstrapHandle handle(byte[] content, Settings settings) {
    DataInput in = Frame.fieldsOf(content);
    try {
      int host = in.readByte();
      Secret secret = Secret.readFrom(in);
      if (host == AT_CREATOR) {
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
          host == AT_COMM_ID ? Host.RANK_ZERO : Host.NOBODY);
    } catch (IOException e) {
      throw new IllegalArgumentException("the id is not one that UniqueId.create() made", e);
    }
  }
}
