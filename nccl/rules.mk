# libnccl.so.2. Maven makes `nccl` when it packages that module, so `make build` includes it.
NCCL_HEADER = nccl/src/main/include/nccl.h
NCCL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -pthread -I$(dir $(NCCL_HEADER))
NCCL_JDK = $(shell bin/java-home)
NCCL_JNI = -I"$(NCCL_JDK)/include" -I"$(NCCL_JDK)/include/linux"
NCCL_RELEASE = $(shell awk '/define NCCL_(MAJOR|MINOR|PATCH)/ { print $$3 }' $(NCCL_HEADER) | paste -sd.)

.PHONY: nccl
nccl: nccl/target/libnccl.so.2 nccl/target/include/nccl.h nccl/target/pkgconfig/nccl.pc \
    nccl/target/installed/nccl.pc nccl/target/jccl-nccl.jsa
	touch nccl/target/built

# It is never unloaded, since a JVM cannot be.
nccl/target/libnccl.so.2: $(wildcard nccl/src/main/c/*) $(NCCL_HEADER) nccl/rules.mk
	mkdir -p $(@D)
	$(CC) $(NCCL_CFLAGS) $(NCCL_JNI) -fPIC -shared \
	  -Wl,-soname,$(@F),--version-script,nccl/src/main/c/exports.map,-Bsymbolic,-z,nodelete,-z,defs \
	  -o $@ $(filter %.c,$^) -ldl
	ln -sf $(@F) $(@D)/libnccl.so

# The library works without this archive, so a build where ranks cannot meet goes on.
nccl/target/jccl-nccl.jsa: nccl/target/jccl-nccl.jar core/target/jccl.jar
	-CUDA_VISIBLE_DEVICES= NCCL_SOCKET_IFNAME=lo "$(NCCL_JDK)/bin/java" -XX:ArchiveClassesAtExit=$@ \
	  -XX:+UseSerialGC -Xmx1g -Xlog:disable --add-modules=jdk.incubator.vector \
	  --enable-native-access=ALL-UNNAMED -cp "$(CURDIR)/$<:$(CURDIR)/$(word 2,$^)" \
	  io.jccl.nccl.CdsTrainingRun 2>$@.log

nccl/target/include/nccl.h: $(NCCL_HEADER)
	install -D -m 644 $< $@

# One for this checkout, and one for lib/pkgconfig in a package.
nccl/target/pkgconfig/nccl.pc: NCCL_INCLUDE = include
nccl/target/installed/nccl.pc: NCCL_INCLUDE = ../include
nccl/target/%/nccl.pc: nccl/nccl.pc.in $(NCCL_HEADER)
	mkdir -p $(@D)
	sed 's|@INCLUDE@|$(NCCL_INCLUDE)|; s|@VERSION@|$(NCCL_RELEASE)|' $< >$@

nccl/target/scenarios: $(wildcard nccl/src/test/c/*) $(NCCL_HEADER) | nccl/target/libnccl.so.2
	$(CC) $(NCCL_CFLAGS) $(NCCL_JNI) -o $@ $(filter %.c,$^) -L$(@D) -lnccl -ldl
