/* The JVM's life inside another program: started by the first call that needs it, lost in a forked
 * child, and frozen at exit. */
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

static _Atomic enum { UNSTARTED, STARTING, RUNNING, BROKEN, FORKED, ENDED } state;

/* Set before the state is RUNNING or BROKEN. */
static JavaVM *vm;
static jclass entries;
static jmethodID report;
static char why_broken[LAST_ERROR_BYTES];

static sem_t started, exiting, frozen;
static int exit_status; /* set before `exiting` is posted */
static pthread_key_t attachment;

/* How many threads are in Java, in counters that share no cache line. */
enum { COUNTERS = 64 };
static struct {
  _Alignas(128) atomic_int threads;
} inside[COUNTERS];

/* Whether the exit has aborted the calls that were still waiting. */
static atomic_bool has_cut_off;

static _Thread_local struct caller {
  JNIEnv *env;
  atomic_int *counter;
} caller;

bool jvm_has_ended(void) { return state == ENDED; }

static _Noreturn void rest(void) {
  for (;;) pause();
}

static void await(sem_t *event) { TEMP_FAILURE_RETRY(sem_wait(event)); }

/* ---- Starting ---- */

static void give_up(void) {
  memcpy(why_broken, last_error, sizeof why_broken);
  fprintf(stderr, "jccl: %s\n", why_broken);
  state = BROKEN;
}

/* A JVM that cannot start would end the process. Its thread stays here instead. */
static void on_abort_of_jvm(void) {
  signals_finish_fault();
  if (state != STARTING) return;
  fail(ncclSystemError, "the JVM could not start; see its message, and check JAVA_TOOL_OPTIONS");
  give_up();
  sem_post(&started);
  rest();
}

/* The JVM calls this with all of its threads stopped, and they stay so until it returns. */
static void on_exit_of_jvm(jint status) {
  (void)status;
  on_abort_of_jvm();
  sem_post(&frozen);
  rest();
}

/* The JVM puts a guard page this far down the main thread's stack. */
static unsigned long stack_megabytes(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  rlim_t megabytes = limit.rlim_cur >> 20;
  return megabytes < 8 ? 8 : megabytes > 256 ? 256 : megabytes;
}

static JNIEnv *create(void *library, const char *jars) {
  char class_path[PATH_BYTES + 32], stack[32], archive[PATH_BYTES + 32] = "-XX:SharedArchiveFile=";
  /* Naming a file that is missing would also turn off the JDK's own archive. */
  if (!find_archive(strchr(archive, 0))) strcpy(archive, "-Xshare:auto");
  snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", jars);
  snprintf(stack, sizeof stack, "-Xss%lum", stack_megabytes());
  JavaVMOption options[] = {
      {class_path, NULL},
      {stack, NULL},
      {archive, NULL},
      {"--add-modules=jdk.incubator.vector", NULL},
      {"--enable-native-access=ALL-UNNAMED", NULL},
      {"-Xrs", NULL}, /* Ctrl-C and SIGTERM stay the program's */
      {signals_jvm_option(), NULL},
      {"-XX:+UseSerialGC", NULL},
      {"-Xms24m", NULL},
      {"-Xmn16m", NULL},
      {"-Xmx1g", NULL},
      {"-XX:MaxDirectMemorySize=1t", NULL},
      {"-XX:Tier3LoadFeedback=1000", NULL}, /* the compilations of init must not put off a call's */
      {"-XX:-UsePerfData", NULL},
      {"-XX:+DisableAttachMechanism", NULL},
      {"-XX:+DisplayVMOutputToStderr", NULL},
      {"-XX:+SuppressFatalErrorMessage", NULL}, /* the program's crash is none of the JVM's */
      {"-XX:UserThreadWaitAttemptsAtExit=0", NULL},
      {"-Xlog:disable", NULL},
      {"abort", on_abort_of_jvm},
      {"exit", on_exit_of_jvm},
  };
  JavaVMInitArgs arguments = {JNI_VERSION_21, sizeof options / sizeof *options, options, false};
  jint (*create_jvm)(JavaVM **, JNIEnv **, void *) = dlsym(library, "JNI_CreateJavaVM");
  JNIEnv *env;
  jint status = create_jvm(&vm, &env, &arguments);
  if (status == JNI_OK) return env;
  fail(ncclSystemError, "the JVM could not start (JNI error %d); check JAVA_TOOL_OPTIONS", status);
  return NULL;
}

static bool connect_entries(JNIEnv *env) {
  jclass found = (*env)->FindClass(env, "io/jccl/nccl/Nccl");
  if (found == NULL) {
    (*env)->ExceptionDescribe(env);
    fail(ncclSystemError, "the jars of libnccl.so.2 cannot be loaded; install jccl again");
    return false;
  }
  entries = (*env)->NewGlobalRef(env, found);
  report = (*env)->GetStaticMethodID(env, entries, "report", "(Ljava/lang/Throwable;)I");
  jmethodID start = (*env)->GetStaticMethodID(env, entries, "start", "(JI)V");
  (*env)->CallStaticVoidMethod(env, entries, start, last_error, LAST_ERROR_BYTES);
  return true;
}

static JNIEnv *load(void) {
  char jars[PATH_BYTES], file[PATH_BYTES];
  if (dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) != NULL) {
    fail(ncclSystemError, "this process has a JVM already; in it, use jccl's Java API");
    return NULL;
  }
  if (!find_class_path(jars) || !find_jvm(file)) return NULL;
  void *library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
  if (library == NULL) {
    fail(ncclSystemError, "cannot load the JVM: %s", dlerror());
    return NULL;
  }
  signals_before_jvm();
  JNIEnv *env = create(library, jars);
  if (env != NULL) sockets_adapt(env);
  return env != NULL && connect_entries(env) ? env : NULL;
}

static bool is_anyone_inside(void) {
  for (int i = 0; i < COUNTERS; i++) {
    if (inside[i].threads != 0) return true;
  }
  return false;
}

/* Returns whether all threads have left Java in time. */
static bool let_out(int millis) {
  while (millis-- > 0 && is_anyone_inside()) usleep(1000);
  return !is_anyone_inside();
}

static void tell(JNIEnv *env, const char *name) {
  (*env)->CallStaticVoidMethod(env, entries, (*env)->GetStaticMethodID(env, entries, name, "()V"));
  (*env)->ExceptionClear(env);
}

/* A thread that is in Java when it halts never returns, and a destructor may join that thread. So
 * short calls may end first, and those that wait for a peer are aborted. */
static void stop_java(JNIEnv *env) {
  if (!let_out(200)) {
    has_cut_off = true;
    tell(env, "cutOff");
    let_out(1000);
  }
  jmethodID prepare_exit = (*env)->GetStaticMethodID(env, entries, "prepareExit", "(I)J");
  jlong records = (*env)->CallStaticLongMethod(env, entries, prepare_exit, exit_status);
  if (!(*env)->ExceptionCheck(env)) exit_keep_comms((void *)records);
  (*env)->ExceptionClear(env);
  tell(env, "halt");
}

/* The JVM's first thread. It is our own, since the caller's may have a small stack or end soon. */
static void *keep_jvm(void *unused) {
  (void)unused;
  JNIEnv *env = load();
  if (env == NULL) give_up();
  sem_post(&started);
  if (env == NULL) return NULL;
  await(&exiting);
  stop_java(env);
  return NULL;
}

/* ---- Fork and exit ---- */

static void forget_jvm(void) {
  if (state != BROKEN) state = FORKED;
}

/* Runs before the JVM's static destructors, after which a collection would crash. */
static void freeze_jvm(int status, void *unused) {
  (void)unused;
  if (state != RUNNING) return;
  exit_status = status;
  state = ENDED;
  sem_post(&exiting);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 4;
  TEMP_FAILURE_RETRY(sem_timedwait(&frozen, &deadline));
}

static void detach(void *counter) {
  atomic_fetch_add((atomic_int *)counter, 1);
  if (state == RUNNING) (*vm)->DetachCurrentThread(vm);
  atomic_fetch_sub((atomic_int *)counter, 1);
  caller.env = NULL;
}

static void start(void) {
  pthread_atfork(NULL, NULL, forget_jvm);
  state = STARTING;
  sem_init(&started, 0, 0);
  sem_init(&exiting, 0, 0);
  sem_init(&frozen, 0, 0);
  pthread_key_create(&attachment, detach);
  char *locale = strdup(setlocale(LC_ALL, NULL)); /* the JVM adopts the environment's */
  pthread_t keeper;
  int error = pthread_create(&keeper, NULL, keep_jvm, NULL);
  if (error == 0) {
    pthread_detach(keeper);
    await(&started);
  } else {
    fail(ncclSystemError, "cannot start a thread for the JVM: %s", strerror(error));
    give_up();
  }
  signals_after_jvm();
  setlocale(LC_ALL, locale);
  free(locale);
  if (state == STARTING) {
    on_exit(freeze_jvm, NULL);
    state = RUNNING;
  }
}

/* ---- Calling ---- */

static ncclResult_t prepare(struct caller *self) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (state <= STARTING) pthread_once(&once, start);
  switch (state) {
  case BROKEN:
    return fail(ncclSystemError, "%s", why_broken);
  case FORKED:
    return fail(ncclInvalidUsage, "this process was forked from one that used libnccl.so.2, and"
                                  " cannot use it; fork before the first call, or spawn");
  case ENDED:
    return fail(ncclInvalidUsage, "the process is exiting, and libnccl.so.2 has stopped");
  default:
    break;
  }
  if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&self->env, NULL) != JNI_OK) {
    return fail(ncclSystemError, "the JVM refused this thread; its stack may be too small");
  }
  pthread_setspecific(attachment, self->counter);
  return ncclSuccess;
}

/* Has Java turn the pending exception into a code and the last error. */
static ncclResult_t absorb_exception(JNIEnv *env) {
  jthrowable thrown = (*env)->ExceptionOccurred(env);
  (*env)->ExceptionClear(env);
  ncclResult_t code = (*env)->CallStaticIntMethod(env, entries, report, thrown);
  (*env)->DeleteLocalRef(env, thrown);
  if (!(*env)->ExceptionCheck(env)) return code;
  (*env)->ExceptionClear(env);
  return fail(ncclSystemError, "the JVM is out of memory, or this thread is out of stack");
}

static ncclResult_t invoke(JNIEnv *env, struct method *method, va_list arguments) {
  signals_reclaim();
  if (method->id == NULL) {
    method->id = (*env)->GetStaticMethodID(env, entries, method->name, method->signature);
    if (method->id == NULL) return absorb_exception(env);
  }
  ncclResult_t result = (*env)->CallStaticIntMethodV(env, entries, method->id, arguments);
  return (*env)->ExceptionCheck(env) ? absorb_exception(env) : result;
}

ncclResult_t call_java(struct method *method, ...) {
  static atomic_uint callers;
  struct caller *self = &caller;
  if (self->counter == NULL) self->counter = &inside[callers++ % COUNTERS].threads;
  atomic_fetch_add(self->counter, 1);
  ncclResult_t result = state == RUNNING && self->env != NULL ? ncclSuccess : prepare(self);
  bool enters = result == ncclSuccess;
  if (enters) {
    va_list arguments;
    va_start(arguments, method);
    result = invoke(self->env, method, arguments);
    va_end(arguments);
  }
  atomic_fetch_sub(self->counter, 1);
  /* Unless it joins this thread, the process ends before the error can make it exit otherwise. */
  if (enters && has_cut_off) sleep(2);
  return result;
}
