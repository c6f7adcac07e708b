package io.jccl.diagnosis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;

/**
 * The folder with one communicator's flight records. Ranks on many machines may share it, and need
 * no lock, since each file has one writer. It uses {@code java.io}, which every JVM has loaded.
 */
final class RecordFolder {
  private static final String DEFAULT_ROOT = ".local/state/jccl/flight";
  private static final int FOLDERS_KEPT = 50;

  /** A job may have more communicators than are kept, and must not sweep away its own. */
  private static final long SPARED_MILLIS = 5 * 60_000;

  private final File home;
  private final boolean isDefault;
  private final File root;
  private final File folder;
  private volatile boolean isCreator;

  RecordFolder(Settings settings, String communicator) {
    home = settings.home().toFile();
    isDefault = settings.find(Settings.FLIGHT_DIR).isEmpty();
    root =
        settings
            .find(Settings.FLIGHT_DIR)
            .orElse(settings.home().resolve(DEFAULT_ROOT))
            .toAbsolutePath()
            .toFile();
    folder = new File(root, communicator);
  }

  /**
   * Writes files, and tells the user where they are or that they are not.
   *
   * @param texts by the files' names
   * @param sinceMillis a file that is newer is another rank's work, and stays
   */
  void store(Map<String, String> texts, long sinceMillis) {
    try {
      create();
      for (Map.Entry<String, String> text : texts.entrySet()) {
        write(new File(folder, text.getKey()), text.getValue(), sinceMillis);
      }
      Log.advise("a communicator failed; for its flight records, run: jccl explain " + folder);
    } catch (IOException e) {
      Log.advise(
          "cannot write flight records in " + root + "; set JCCL_FLIGHT_DIR to a writable folder");
    }
  }

  private void create() throws IOException {
    if (isDefault && !home.isDirectory()) {
      throw new IOException("there is no home folder");
    }
    root.mkdirs();
    isCreator = folder.mkdir();
  }

  private static void write(File file, String text, long sinceMillis) throws IOException {
    long modified = file.lastModified();
    if (modified != 0 && modified < sinceMillis) {
      file.delete(); // from an earlier run with the same name
    }
    if (file.createNewFile()) {
      try (OutputStream out = new FileOutputStream(file)) {
        out.write(text.getBytes(UTF_8));
      }
    }
  }

  /** The rank that adds a communicator to the default folder makes room for it. */
  boolean needsSweeping() {
    return isDefault && isCreator;
  }

  /** Removes the records of the oldest communicators. A link or a file is the user's own. */
  void sweep() {
    record Dated(File folder, long millis) {} // since times may change during a sort
    List<Dated> all = new ArrayList<>();
    for (File other : list(root, "jccl-[0-9a-f]+")) {
      if (Files.isDirectory(other.toPath(), NOFOLLOW_LINKS)) {
        all.add(new Dated(other, other.lastModified()));
      }
    }
    all.sort(Comparator.comparingLong(Dated::millis).reversed());
    for (Dated old : all.subList(Math.min(FOLDERS_KEPT, all.size()), all.size())) {
      if (old.millis() < folder.lastModified() - SPARED_MILLIS) {
        list(old.folder(), "rank-\\d+(\\.seen)?\\.txt").forEach(File::delete);
        old.folder().delete();
      }
    }
  }

  private static List<File> list(File folder, String names) {
    File[] files = folder.listFiles((_, name) -> name.matches(names));
    return files == null ? List.of() : List.of(files);
  }
}
