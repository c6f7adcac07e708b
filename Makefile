# Each target finds a JDK 25 by itself, whatever the default java is.
MVN = jdk=$$(bin/java-home) && JAVA_HOME=$$jdk mvn -B --no-transfer-progress
SCRIPTS = bin/jccl bin/java-home bench/hosts bench/install-peers $(wildcard .ci/*) $(shell git ls-files "*.sh")

.PHONY: build test test-all stress lint format bench chaos clean

build::
	$(MVN) -q -Dmaven.test.skip package

test:: emulator
	python3 -m unittest discover -s bench
	$(MVN) verify -DexcludedGroups=slow
	@echo "Skipped the tests that are tagged slow. To run those too: make test-all"

# Adds Spark, packages, browsers, launchers, network namespaces and other long tests.
test-all: test
	$(MVN) verify -Dgroups=slow $(ARGS)
	$(MAKE) test-separate-gpus ARGS=-DexcludedGroups=slow

# Needs 2 idle cores. For example: make stress ARGS='-t WakeupSignal -time 5000 -v'.
stress:
	rm -rf stress/target
	$(MVN) -q -Pstress -pl stress -am -Dmaven.test.skip -Djcstress.args="$(ARGS)" verify

# Needs shellcheck, ruff and mypy, which .ci/run shows how to install.
lint::
	$(MVN) -T2 -Plint clean spotless:check test-compile
	shellcheck $(SCRIPTS)
	ruff check
	ruff format --check
	mypy

format::
	$(MVN) -q -Plint spotless:apply
	ruff format

# For example: make bench ARGS='all_reduce-2 tcp'. See bench/run.py --help.
bench:
	bench/install-peers
	bench/run.py $(ARGS)

# Random programs that meet random faults. To replay one run: make chaos SEED=17 RUNS=1.
SEED = 1
RUNS = 1000
TIMEOUT = 3
chaos: build emulator
	"$$(bin/java-home)/bin/java" -XX:TieredStopAtLevel=1 --enable-native-access=ALL-UNNAMED \
	  -cp core/target/jccl.jar:bench/target/jccl-bench.jar \
	  io.jccl.chaos.Chaos . $(SEED) $(RUNS) $(TIMEOUT)

clean::
	$(MVN) -q -Pstress clean

# Parts that Maven does not build add their own steps to the targets above.
include $(wildcard */rules.mk)
