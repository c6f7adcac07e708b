# Installing, packages and the baseline. The scripts read PREFIX, DESTDIR, AS_NCCL and PACKAGES from
# the environment, where make puts what its command line sets.
SHIPPED = core cli nccl spark
SCRIPTS += packaging/install packaging/pack

.PHONY: install uninstall install-maven packages tar deb rpm baseline
.DELETE_ON_ERROR:

install: packaging/target/completion
	packaging/install

uninstall:
	packaging/install --remove

install-maven:
	$(MVN) -q -Prelease -pl spark -am -Dmaven.test.skip install

packages: tar deb rpm

tar deb rpm: packaging/target/completion
	packaging/pack $@

baseline:
	$(MVN) -q -pl packaging -am -Dtest=BaselineTest -Dsurefire.failIfNoSpecifiedTests=false \
	  -Djccl.record=true verify

packaging/target/completion: pom.xml $(SHIPPED:%=%/pom.xml) $(shell find $(SHIPPED:%=%/src/main))
	rm -rf packaging/target/jars
	$(MVN) -q -pl packaging -am -Dmaven.test.skip package
