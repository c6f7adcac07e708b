.PHONY: emulator

ifeq ($(shell command -v g++ >/dev/null && uname -sm),Linux x86_64)
emulator:
	$(MAKE) -s -j2 -C emulator

test::
	$(MAKE) -s -j2 -C emulator test
else
emulator:
	@echo "Skipped the GPU emulator and the tests on it: it needs g++ and Linux on x86-64."
endif

clean::
	rm -rf emulator/target
