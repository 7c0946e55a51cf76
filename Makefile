LINT_VERSION := v2.16.0
LINT := $(CURDIR)/.tools/golangci-lint-$(LINT_VERSION)/golangci-lint

# The race detector needs cgo, which Go turns off if it finds no C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race,$(info No C compiler or no cgo: testing without the race detector.))

.PHONY: test test-all bench lint portable

# Runs every test, on the server named by REDIS_SERVER, or on one that it finds or installs. Those of SQL run on SQLite.
test:
	@server=$$(scripts/redis-server) && set -x && \
		REDIS_SERVER="$$server" go test $(RACE) -tags '$(TEST_TAGS)' -count=1 -p 2 -parallel 8 $(TEST_FLAGS) ./... && \
		REDIS_SERVER="$$server" go -C bench test -tags '$(TEST_TAGS)' -count=1 $(TEST_FLAGS) ./...

# "make test", with the tests of SQL on PostgreSQL and on MariaDB or MySQL too: the server programs named by POSTGRES_SERVER
# and MYSQL_SERVER, or ones that it finds or installs. Likewise the shop's page in Chromium (CHROMEDRIVER), ZooKeeper
# (ZOOKEEPER_SERVER) and Java's Redisson (REDISSON_JARS).
test-all:
	@postgres=$$(scripts/postgres-server) && mysql=$$(scripts/mysql-server) && driver=$$(scripts/chromium) && \
		jars=$$(scripts/redisson) && zookeeper=$$(scripts/zookeeper-server) && set -x && \
		POSTGRES_SERVER="$$postgres" MYSQL_SERVER="$$mysql" CHROMEDRIVER="$$driver" REDISSON_JARS="$$jars" ZOOKEEPER_SERVER="$$zookeeper" \
		$(MAKE) --no-print-directory test TEST_TAGS=allservers

# Prints the tables of docs/benchmarks.md. "make bench BENCH_FLAGS=-h" lists ways to run less.
bench:
	@server=$$(scripts/redis-server) && jars=$$(scripts/redisson) && \
		REDIS_SERVER="$$server" REDISSON_JARS="$$jars" go -C bench run . $(BENCH_FLAGS)

# With the tests' race flag, so that both use one compiled copy of every import.
lint: $(LINT)
	GOFLAGS="$$GOFLAGS $(RACE)" $(LINT) run ./...
	cd bench && $(LINT) run ./...
	go vet $(RACE) -tags allservers ./...
	go -C bench vet -tags allservers ./...
	go mod tidy -diff
	go -C bench mod tidy -diff

# Vets for macOS and Windows. It compiles every import for each, SQLite included, which takes minutes even unoptimized.
portable:
	GOOS=darwin go vet -gcflags='all=-N -l' ./...
	GOOS=windows go vet -gcflags='all=-N -l' ./...

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
