package io.jccl.diagnosis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import io.jccl.trace.Log;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.SequencedSet;
import java.util.regex.Pattern;

/**
 * Manages the folder that holds one communicator's flight records. Ranks on many machines may share
 * the folder, and need no lock, since each file has one writer. The class uses {@code java.io},
 * which every JVM has already loaded.
 */
final class FlightRecordDirectory {
  private static final String DEFAULT_ROOT = ".local/state/jccl/flight";
  private static final String FOLDER_NAME = "jccl-[0-9a-f]+";
  private static final String FILE_NAME = "rank-\\d+(\\.seen)?\\.txt";

  /**
   * The number of newest communicators that are always kept. The default folder keeps no more,
   * except during a burst of failures.
   */
  private static final int NEWEST_KEPT = 50;

  /** The number of communicators that are kept in a folder that the user has set. */
  private static final int CUSTOM_FOLDER_KEPT = 1000;

  /**
   * The number of earliest communicators that are kept from a burst of failures. A job may have
   * many communicators, and the first to fail say most about the cause.
   */
  private static final int FIRST_RECENT_KEPT = 100;

  private static final int MAX_RECENT = NEWEST_KEPT + FIRST_RECENT_KEPT;
  private static final long RECENT_MILLIS = 5 * 60_000;

  /** The number of communicators that may fail while a cleanup is in progress. */
  private static final int SLACK = 20;

  /**
   * The last folders that were reported to the user. Several ranks of a process may share a folder,
   * which is reported only once.
   */
  private static final SequencedSet<File> ANNOUNCED = new LinkedHashSet<>(); // guarded by the class

  private final File home;
  private final boolean isDefault;
  private final File root;
  private final File folder;
  private final int kept;
  private final boolean silent;

  /**
   * The number of communicators in the root folder after this rank added one; 0 if another rank
   * added it.
   */
  private volatile int communicatorCount;

  FlightRecordDirectory(Settings settings, String communicator, boolean silent) {
    this.silent = silent;
    home = settings.home().toFile();
    isDefault = settings.find(Settings.FLIGHT_DIR).isEmpty();
    kept = isDefault ? NEWEST_KEPT : CUSTOM_FOLDER_KEPT;
    root =
        settings
            .find(Settings.FLIGHT_DIR)
            .orElse(settings.home().resolve(DEFAULT_ROOT))
            .toAbsolutePath()
            .toFile();
    folder = new File(root, communicator);
  }

  /**
   * Writes the files. Unless silent, this tells the user where they are, or that they could not be
   * written.
   *
   * @param texts the contents of the files, by file name
   * @param sinceMillis the communicator's start time. A newer file was written by another rank, and
   *     is kept.
   */
  void store(Map<String, String> texts, long sinceMillis) {
    try {
      create();
      for (Map.Entry<String, String> text : texts.entrySet()) {
        write(new File(folder, text.getKey()), text.getValue(), sinceMillis);
      }
      if (!silent && markAnnounced(folder)) {
        Log.warnUser("a communicator failed; for its flight records, run: jccl explain " + folder);
      }
    } catch (IOException e) {
      if (!silent) {
        String advice =
            Errors.lacksDescriptors(e)
                ? "the process has too many open files"
                : "set JCCL_FLIGHT_DIR to a writable folder";
        Log.warnUserOnce("cannot write flight records in " + root + "; " + advice);
      }
    }
  }

  private static synchronized boolean markAnnounced(File folder) {
    if (ANNOUNCED.size() > MAX_RECENT) {
      ANNOUNCED.removeFirst();
    }
    return ANNOUNCED.add(folder);
  }

  private void create() throws IOException {
    if (isDefault && !home.isDirectory()) {
      throw new IOException("there is no home folder");
    }
    root.mkdirs();
    String[] names = folder.mkdir() ? root.list() : null;
    int count = 0;
    for (int i = 0; names != null && i < names.length; i++) {
      count += names[i].startsWith("jccl-") ? 1 : 0;
    }
    communicatorCount = count;
  }

  private static void write(File file, String text, long sinceMillis) throws IOException {
    long modified = file.lastModified();
    if (modified != 0 && modified < sinceMillis) {
      // The file is from an earlier run with the same communicator name.
      file.delete();
    }
    if (file.createNewFile()) {
      try (OutputStream out = new FileOutputStream(file)) {
        out.write(text.getBytes(UTF_8));
      }
    }
  }

  /**
   * Returns whether this rank should delete old records. The rank that adds a communicator's folder
   * does that.
   */
  boolean needsCleanup() {
    return communicatorCount > Math.min(kept, MAX_RECENT);
  }

  /** Returns whether the root folder had many more communicators than any cleanup leaves. */
  boolean isOverfull() {
    return communicatorCount > Math.max(kept, MAX_RECENT) + SLACK;
  }

  /**
   * Deletes the records of the oldest communicators, and of those in the middle of a long burst of
   * failures. A symbolic link or a plain file in the root folder belongs to the user, and is kept.
   */
  void deleteOldRecords() {
    // The times are read once, because they may change during the sort.
    record DatedFolder(File folder, long millis) {}
    List<DatedFolder> all = new ArrayList<>();
    for (File other : list(root, FOLDER_NAME)) {
      if (Files.isDirectory(other.toPath(), NOFOLLOW_LINKS)) {
        all.add(new DatedFolder(other, other.lastModified()));
      }
    }
    all.sort(Comparator.comparingLong(DatedFolder::millis).reversed());
    long recentSince = folder.lastModified() - RECENT_MILLIS;
    long recent = all.stream().filter(each -> each.millis() >= recentSince).count();
    for (int i = NEWEST_KEPT; i < all.size(); i++) {
      if (i < recent ? i < recent - FIRST_RECENT_KEPT : i >= kept) {
        remove(all.get(i).folder());
      }
    }
  }

  /** Deletes the records in a folder, and then the folder itself unless it holds anything else. */
  private static void remove(File folder) {
    list(folder, FILE_NAME).stream().filter(FlightRecordDirectory::isRecord).forEach(File::delete);
    folder.delete();
  }

  /** Returns whether a file is a flight record, which may have been truncated at any point. */
  private static boolean isRecord(File file) {
    if (!Files.isRegularFile(file.toPath(), NOFOLLOW_LINKS)) {
      return false;
    }
    try (InputStream in = new FileInputStream(file)) {
      return FlightRecordFormatter.TITLE.startsWith(
          new String(in.readNBytes(FlightRecordFormatter.TITLE.length()), UTF_8));
    } catch (IOException e) {
      return false;
    }
  }

  private static List<File> list(File folder, String names) {
    Pattern pattern = Pattern.compile(names);
    File[] files = folder.listFiles((_, name) -> pattern.matcher(name).matches());
    return files == null ? List.of() : List.of(files);
  }
}
