/* Declarations that the library's C files share. exports.map keeps them from being exported. */
#ifndef JCCL_INTERNAL_H
#define JCCL_INTERNAL_H

#include <jni.h>
#include <nccl.h>
#include <stdbool.h>

/* Exports a function under a second name with the prefix p, as in MPI's profiling interface. A
 * profiler wraps the first name and calls the second. */
#define WITH_ALIAS(name) extern __typeof__(name) p##name __attribute__((alias(#name)))

/* ---- errors.c ---- */

enum { LAST_ERROR_BYTES = 4096 };

/* The text of ncclGetLastError, which Java also writes. The last byte stays 0, so a reader needs no
 * lock. */
extern char last_error[LAST_ERROR_BYTES];

/* Sets the last error, and returns the code. */
ncclResult_t fail(ncclResult_t code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- exit.c ---- */

/* Stores the communicator records that Nccl.prepareExit has returned. */
void exit_set_records(void *records);

/* Once the JVM has stopped, exit_abort replaces ncclCommAbort, and exit_close replaces
 * ncclCommFinalize and ncclCommDestroy. */
ncclResult_t exit_abort(ncclComm_t handle);
ncclResult_t exit_close(ncclComm_t handle);

/* ---- paths.c ---- */

enum { PATH_BYTES = 3 * 4096 };

/* These set the last error if they return false. */
bool find_class_path(char path[PATH_BYTES]);
bool find_jvm(char path[PATH_BYTES]);

/* Finds the class data sharing archive, and returns whether it exists. The JVM ignores an archive
 * that does not match it. */
bool find_cds_archive(char path[PATH_BYTES]);

/* ---- signals.c ---- */

void signals_before_jvm(void);
void signals_after_jvm(void);

/* Returns an option that the JVM must start with. Call this after signals_before_jvm. */
char *signals_jvm_option(void);

/* Keeps SIGPIPE from ending the process. This is the fallback for a JDK whose socket writes cannot
 * be replaced, and so raise that signal. */
void signals_ignore_sigpipe(void);

/* Reinstalls the JVM's fault handlers if the program has replaced them. This is cheap enough for
 * every call. */
void signals_reinstall(void);

/* Ends the process with the fault signal that was last forwarded to the program's handler, if there
 * is one. */
void signals_reraise_fault(void);

/* ---- sockets.c ---- */

/* Replaces the JDK's native socket methods. Call this after the JVM has started, and before
 * signals_after_jvm. */
void sockets_patch_jdk(JNIEnv *env);

/* ---- jvm.c ---- */

/* A static method of io.jccl.nccl.Nccl that returns an int. */
struct method {
  const char *name;
  const char *signature;
  _Atomic(jmethodID) id;
};

/* Calls a method, and first starts the JVM if necessary. A J (long) parameter takes a pointer or a
 * size_t. */
ncclResult_t call_java(struct method *method, ...);

#define JAVA(name, parameters, ...)                                  \
  ({                                                                 \
    static struct method method = {name, "(" parameters ")I", NULL}; \
    call_java(&method, ##__VA_ARGS__);                               \
  })

/* Returns whether the process is exiting and the JVM has been stopped. */
bool jvm_has_stopped(void);

#endif
