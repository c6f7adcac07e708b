# Tests with the real libibverbs on soft-RoCE, in an emulated guest.
# To run one part: make test-rdma PART=failures.
SCRIPTS += rdma/soft-roce-run
PART = *

.PHONY: test-rdma
test-rdma:
	$(MVN) -pl core test -Dtest='SoftRoceSuite#$(PART)'
