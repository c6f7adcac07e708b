/* Adapts Java's sockets to life inside a host program: writing to them raises no SIGPIPE, and the
 * programs that the host starts do not inherit them.
 *
 * The JDK calls write() and relies on its own handler to ignore SIGPIPE. Blocking the signal around
 * each NCCL call would cost system calls, so the JDK's two native methods that write to sockets are
 * replaced by ones that pass MSG_NOSIGNAL. That is safe because only jccl runs in this JVM. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "internal.h"

/* The results that sun.nio.ch.IOStatus defines. */
enum { UNAVAILABLE = -2, INTERRUPTED = -3, THROWN = -5 };

static jfieldID descriptor_field;

static jlong to_io_status(JNIEnv *env, ssize_t sent) {
  if (sent >= 0) return sent;
  if (errno == EAGAIN) return UNAVAILABLE;
  if (errno == EINTR) return INTERRUPTED;
  const char *reason = strerror(errno);
  jclass exception = (*env)->FindClass(env, "java/io/IOException");
  if (exception != NULL) (*env)->ThrowNew(env, exception, reason);
  return THROWN;
}

static jint socket_write(JNIEnv *env, jclass type, jobject file, jlong address, jint bytes) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  return to_io_status(env, send(socket, (void *)(intptr_t)address, bytes, MSG_NOSIGNAL));
}

static jlong socket_writev(JNIEnv *env, jclass type, jobject file, jlong address, jint count) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  struct msghdr message = {.msg_iov = (struct iovec *)(intptr_t)address, .msg_iovlen = count};
  return to_io_status(env, sendmsg(socket, &message, MSG_NOSIGNAL));
}

static bool replace_writes(JNIEnv *env) {
  JNINativeMethod writes[] = {{"write0", "(Ljava/io/FileDescriptor;JI)I", socket_write},
                              {"writev0", "(Ljava/io/FileDescriptor;JI)J", socket_writev}};
  jclass file = (*env)->FindClass(env, "java/io/FileDescriptor");
  descriptor_field = file == NULL ? NULL : (*env)->GetFieldID(env, file, "fd", "I");
  if (descriptor_field == NULL) return false;
  jclass dispatcher = (*env)->FindClass(env, "sun/nio/ch/SocketDispatcher");
  return dispatcher != NULL && (*env)->RegisterNatives(env, dispatcher, writes, 2) == JNI_OK;
}

/* Also sets FD_CLOEXEC: system() and posix_spawn() run no fork handlers, and the child's copy of a
 * socket would hide this process's death. jccl makes each socket non-blocking as soon as it has
 * one, so every socket passes through here. */
static void configure_blocking(JNIEnv *env, jclass type, jobject file, jboolean blocking) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  int flags = fcntl(socket, F_GETFL);
  if (flags < 0 || fcntl(socket, F_SETFD, FD_CLOEXEC) < 0 ||
      fcntl(socket, F_SETFL, blocking ? flags & ~O_NONBLOCK : flags | O_NONBLOCK) < 0) {
    to_io_status(env, -1);
  }
}

static void replace_configure_blocking(JNIEnv *env) {
  JNINativeMethod method = {"configureBlocking", "(Ljava/io/FileDescriptor;Z)V",
                            configure_blocking};
  jclass utilities = descriptor_field == NULL ? NULL : (*env)->FindClass(env, "sun/nio/ch/IOUtil");
  if (utilities != NULL) (*env)->RegisterNatives(env, utilities, &method, 1);
}

void sockets_patch_jdk(JNIEnv *env) {
  if (!replace_writes(env)) signals_ignore_sigpipe();
  (*env)->ExceptionClear(env);
  replace_configure_blocking(env);
  (*env)->ExceptionClear(env);
}
