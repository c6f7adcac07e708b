/* Finds the jars, the class data sharing (CDS) archive and a JDK, relative to this library's own
 * file. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"

/* Paths relative to the library's directory. */
struct layout {
  const char *nccl_jar, *core_jar, *java_home_script;
};

static const struct layout INSTALLED = {"../jars/jccl-nccl.jar", "../jars/jccl.jar",
                                        "../bin/java-home"};
static const struct layout CHECKOUT = {"jccl-nccl.jar", "../../core/target/jccl.jar",
                                       "../../bin/java-home"};

static char library_dir[PATH_MAX];

/* Runs at load time, because the library's path may be relative to a working directory that the
 * program changes later. */
__attribute__((constructor)) static void find_library_dir(void) {
  int saved = errno;
  Dl_info self;
  if (dladdr(library_dir, &self) && realpath(self.dli_fname, library_dir)) {
    *strrchr(library_dir, '/') = 0;
  }
  errno = saved;
}

static bool exists(const char *file) {
  char path[PATH_BYTES];
  snprintf(path, sizeof path, "%s/%s", library_dir, file);
  return access(path, R_OK) == 0;
}

static const struct layout *layout(void) {
  return exists(CHECKOUT.nccl_jar) ? &CHECKOUT : &INSTALLED;
}

bool find_class_path(char path[PATH_BYTES]) {
  const struct layout *paths = layout();
  snprintf(path, PATH_BYTES, "%s/%s:%s/%s", library_dir, paths->nccl_jar, library_dir,
           paths->core_jar);
  if (exists(paths->nccl_jar) && exists(paths->core_jar)) return true;
  fail(ncclSystemError,
       "%s/libnccl.so.2 lacks its jars, %s and %s; link to the library instead of copying it",
       library_dir, paths->nccl_jar, paths->core_jar);
  return false;
}

/* In a checkout, the archive is next to the library. For an installed jccl, `jccl exec` caches one
 * and passes its path in _JCCL_ARCHIVE. */
bool find_cds_archive(char path[PATH_BYTES]) {
  const char *cached = secure_getenv("_JCCL_ARCHIVE");
  if (layout() == &INSTALLED && cached != NULL) {
    snprintf(path, PATH_BYTES, "%s", cached);
  } else {
    snprintf(path, PATH_BYTES, "%s/jccl-nccl.jsa", library_dir);
  }
  return access(path, R_OK) == 0;
}

/* Runs a program and reads the first line of its output. The exit status is ignored, since it is
 * lost if the host program reaps all children. */
static void read_first_line(char *program, char *line, int bytes) {
  int pipe_fds[2];
  if (pipe2(pipe_fds, O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child;
  int error = posix_spawn(&child, program, &actions, NULL, (char *[]){program, NULL}, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_fds[1]);
  if (error == 0 && TEMP_FAILURE_RETRY(read(pipe_fds[0], line, bytes - 1)) > 0) {
    line[strcspn(line, "\n")] = 0;
  }
  close(pipe_fds[0]);
  if (error == 0) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

bool find_jvm(char path[PATH_BYTES]) {
  char home[PATH_MAX] = {0};
  snprintf(path, PATH_BYTES, "%s/%s", library_dir, layout()->java_home_script);
  read_first_line(path, home, sizeof home);
  if (home[0] == 0) {
    fail(ncclSystemError, "libnccl.so.2 needs a JDK 25 or later, and found none in JAVA_HOME, on"
                          " PATH or in the usual folders; install one, or set JAVA_HOME");
    return false;
  }
  snprintf(path, PATH_BYTES, "%s/lib/server/libjvm.so", home);
  return true;
}
