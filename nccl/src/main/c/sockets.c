/* Makes Java's sockets behave inside another program: their writes raise no SIGPIPE, and programs
 * that it starts do not inherit them.
 *
 * The JDK calls write() and counts on its handler to drop the signal. Blocking the signal around
 * each NCCL call would cost system calls, so the JDK's two native methods that write to sockets are
 * replaced by ones that pass MSG_NOSIGNAL. Only jccl runs in this JVM. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "internal.h"

/* The results that sun.nio.ch.IOStatus defines. */
enum { UNAVAILABLE = -2, INTERRUPTED = -3, THROWN = -5 };

static jfieldID descriptor_field;

static jlong as_status(JNIEnv *env, ssize_t sent) {
  if (sent >= 0) return sent;
  if (errno == EAGAIN) return UNAVAILABLE;
  if (errno == EINTR) return INTERRUPTED;
  const char *reason = strerror(errno);
  jclass exception = (*env)->FindClass(env, "java/io/IOException");
  if (exception != NULL) (*env)->ThrowNew(env, exception, reason);
  return THROWN;
}

static jint write_one(JNIEnv *env, jclass type, jobject file, jlong address, jint bytes) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  return as_status(env, send(socket, (void *)(intptr_t)address, bytes, MSG_NOSIGNAL));
}

static jlong write_many(JNIEnv *env, jclass type, jobject file, jlong address, jint count) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  struct msghdr message = {.msg_iov = (struct iovec *)(intptr_t)address, .msg_iovlen = count};
  return as_status(env, sendmsg(socket, &message, MSG_NOSIGNAL));
}

static bool replace_writes(JNIEnv *env) {
  JNINativeMethod writes[] = {{"write0", "(Ljava/io/FileDescriptor;JI)I", write_one},
                              {"writev0", "(Ljava/io/FileDescriptor;JI)J", write_many}};
  jclass file = (*env)->FindClass(env, "java/io/FileDescriptor");
  descriptor_field = file == NULL ? NULL : (*env)->GetFieldID(env, file, "fd", "I");
  if (descriptor_field == NULL) return false;
  jclass dispatcher = (*env)->FindClass(env, "sun/nio/ch/SocketDispatcher");
  return dispatcher != NULL && (*env)->RegisterNatives(env, dispatcher, writes, 2) == JNI_OK;
}

/* system() and posix_spawn() run no fork handlers, and the child's copy of a socket would hide this
 * process's death. jccl makes each socket non-blocking at once, so that is where it is marked. */
static void configure_blocking(JNIEnv *env, jclass type, jobject file, jboolean blocking) {
  (void)type;
  int socket = (*env)->GetIntField(env, file, descriptor_field);
  int flags = fcntl(socket, F_GETFL);
  if (flags < 0 || fcntl(socket, F_SETFD, FD_CLOEXEC) < 0 ||
      fcntl(socket, F_SETFL, blocking ? flags & ~O_NONBLOCK : flags | O_NONBLOCK) < 0) {
    as_status(env, -1);
  }
}

static void close_on_exec(JNIEnv *env) {
  JNINativeMethod method = {"configureBlocking", "(Ljava/io/FileDescriptor;Z)V", configure_blocking};
  jclass utilities = descriptor_field == NULL ? NULL : (*env)->FindClass(env, "sun/nio/ch/IOUtil");
  if (utilities != NULL) (*env)->RegisterNatives(env, utilities, &method, 1);
}

void sockets_adapt(JNIEnv *env) {
  if (!replace_writes(env)) signals_drop_sigpipe();
  (*env)->ExceptionClear(env);
  close_on_exec(env);
  (*env)->ExceptionClear(env);
}
