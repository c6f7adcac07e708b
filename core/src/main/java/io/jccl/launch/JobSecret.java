package io.jccl.launch;

import static java.nio.file.attribute.PosixFilePermission.OWNER_EXECUTE;
import static java.nio.file.attribute.PosixFilePermission.OWNER_READ;
import static java.nio.file.attribute.PosixFilePermission.OWNER_WRITE;

import io.jccl.net.Secret;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.Optional;
import java.util.Set;

/**
 * Provides the secret that ranks share without being passed an id. It comes from {@code
 * JCCL_SECRET}, or else from a file in the home folder, which the machines of a cluster usually
 * share.
 */
public final class JobSecret {
  private static final String FILE = ".jccl-secret";

  private static final int MAX_BYTES = 4096;

  private JobSecret() {}

  /** Returns the text of a new random secret. */
  public static String generate() {
    byte[] bytes = new byte[32];
    new SecureRandom().nextBytes(bytes);
    return HexFormat.of().formatHex(bytes);
  }

  /**
   * Returns 32 bytes from which all ranks derive the same {@code UniqueId}, or empty if there is no
   * secret.
   */
  public static Optional<byte[]> bytes(Settings settings) {
    return find(settings).map(secret -> secret.bytes("id"));
  }

  /** Returns the secret, or empty if none is set and the file cannot be created. */
  static Optional<Secret> find(Settings settings) {
    Optional<String> set = settings.find(Settings.SECRET);
    if (set.isPresent()) {
      return Optional.of(Secret.of(set.get()));
    }
    Path file = file(settings);
    return Files.exists(file) || create(file) ? Optional.of(read(file)) : Optional.empty();
  }

  static Path file(Settings settings) {
    return settings.home().resolve(FILE);
  }

  /**
   * Creates the secret file, and returns whether it now exists. Creating a hard link is atomic,
   * even on NFS, so one of several racing ranks wins, and none sees a partial file.
   */
  private static boolean create(Path file) {
    try {
      // A temporary file has mode 0600.
      Path temporary = Files.createTempFile(file.toAbsolutePath().getParent(), FILE, null);
      try {
        Files.writeString(
            temporary, generate() + "\n", StandardOpenOption.WRITE, StandardOpenOption.SYNC);
        Files.createLink(file, temporary);
      } finally {
        Files.delete(temporary);
      }
      return true;
    } catch (FileAlreadyExistsException e) {
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  private static Secret read(Path file) {
    try {
      Set<PosixFilePermission> mode = Files.getPosixFilePermissions(file);
      if (!Set.of(OWNER_READ, OWNER_WRITE, OWNER_EXECUTE).containsAll(mode)) {
        throw Errors.usage(
            "%s is open to other users (%s); delete it to get a new secret, or run chmod 600 %s"
                .formatted(file, PosixFilePermissions.toString(mode), file));
      }
      boolean fits = Files.isRegularFile(file) && Files.size(file) <= MAX_BYTES;
      String text = fits ? Files.readString(file).replace("\uFEFF", "").strip() : "";
      if (text.isEmpty()) {
        throw Errors.usage(
            file + " is not a secret of 1 to " + MAX_BYTES + " bytes; delete it to get a new one");
      }
      return Secret.of(text);
    } catch (IOException e) {
      throw Errors.withCause(Errors.system("cannot read " + file + " as UTF-8 text: " + e), e);
    }
  }
}
