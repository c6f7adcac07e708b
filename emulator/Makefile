# Builds the emulator into target/. See README.md.
CXX = g++
CXXFLAGS = -std=c++20 -O2 -g1 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -pthread
LINK = $(CXX) -shared -pthread -Wl,-z,defs,-z,now,-z,nodelete,-soname,$(@F) -o $@ $^

objects = $(patsubst %.cc,target/%.o,$(wildcard $(1)/*.cc))
HEADERS = $(addprefix target/,$(wildcard kernel/*))

# Kernels that an earlier build has compiled may not fit this one.
target/built: target/libcuda.so.1 target/libnvrtc.so.12 $(HEADERS)
	rm -rf target/cache
	ln -sf libnvrtc.so.12 target/libnvrtc.so.13
	touch $@

.PHONY: test
test: target/built target/tests
	LD_LIBRARY_PATH=$(CURDIR)/target target/tests

target/tests: $(call objects,test)
	$(CXX) -o $@ $^

target/libcuda.so.1: $(call objects,driver)
	$(LINK)

target/libnvrtc.so.12: $(call objects,nvrtc)
	$(LINK)

target/kernel/%: kernel/%
	install -D -m 644 $< $@

target/%.o: %.cc Makefile
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard target/*/*.d)
