/* Reaches the clock of the JVM that libnccl.so.2 has started, so that a scenario need not sleep. */
#include <dlfcn.h>
#include <jni.h>

#include "check.h"

void advance_clock(int seconds) {
  __typeof__(JNI_GetCreatedJavaVMs) *find_jvms = dlsym(RTLD_DEFAULT, "JNI_GetCreatedJavaVMs");
  JavaVM *jvm;
  JNIEnv *env;
  jsize count = 0;
  CHECK(find_jvms != NULL && find_jvms(&jvm, 1, &count) == JNI_OK && count == 1);
  CHECK((*jvm)->GetEnv(jvm, (void **)&env, JNI_VERSION_1_8) == JNI_OK);

  jclass clock = (*env)->FindClass(env, "io/jccl/wait/MonotonicClock");
  CHECK(clock != NULL);
  jmethodID nano_time = (*env)->GetStaticMethodID(env, clock, "nanoTime", "()J");
  jmethodID advance_to = (*env)->GetStaticMethodID(env, clock, "advanceTo", "(J)V");
  CHECK(nano_time != NULL && advance_to != NULL);
  jlong now = (*env)->CallStaticLongMethod(env, clock, nano_time);
  (*env)->CallStaticVoidMethod(env, clock, advance_to, now + seconds * 1000000000L);
  (*env)->DeleteLocalRef(env, clock);
  usleep(40000);
}
