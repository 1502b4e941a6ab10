# Tests, linters and benchmarks. Included by the Makefile.

C_FILES := sbxrun.c $(sort $(shell find src tests -name "*.[ch]" -not -path "tests/jobs/*")) tests/jobs/c_sum.c
SHELL_FILES := .ci/run $(shell find src -name "*.sh") $(wildcard tests/*.sh tests/arm64/*.sh tests/fuzz/*.sh tests/support/*.sh tests/released/*.sh) completions/sbxrun.bash $(filter %.bash,$(LOADERS))
CORES := $(shell nproc)
# The unit tests and the fuzzers share one build.
MAKE_SANITIZED = $(MAKE) -s -j$(CORES) CC=clang BUILD=$(BUILD)/sanitized HARDENING= WARNINGS= \
	CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
LIBRARY_OBJECTS = $(filter-out $(BUILD)/sbxrun.o,$(OBJECTS))
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))
PYTEST = $(PYTHON) -m pytest -c tests/pytest.ini
# There are more workers than cores, because tests wait for about a third of their time.
PYTEST_SUITE = $(PYTEST) -n 3 --dist loadgroup tests

.PHONY: test test-all test-programs unit-test run-unit-tests fuzz soak bench
.PHONY: lint lint-format lint-shell lint-python lint-javascript tidy format

test: test-programs unit-test
	$(PYTEST_SUITE) -m 'not slow or smoke' $(PYTEST_FLAGS)

# The soak tests run last and alone, because their load would upset the tests that measure time.
test-all: test-programs unit-test fuzz
	$(PYTEST_SUITE) -m 'not soak' $(PYTEST_FLAGS)
	$(MAKE) soak

test-programs: | $(AFTER_SETUP)
	+$(MAKE) -s -j$(CORES) $(BINARY) $(BUILD)/hog

# The job that the limits are tested with. Static, so that it also runs in the guest.
$(BUILD)/hog: tests/support/hog.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O2 -static -pthread -o $@ $<

unit-test: | $(AFTER_SETUP)
	+$(MAKE_SANITIZED) run-unit-tests

run-unit-tests: $(BUILD)/unit
	ASAN_OPTIONS=detect_leaks=0 $<

$(BUILD)/unit: $(wildcard tests/unit/*.c) $(LIBRARY_OBJECTS)
	$(CC) $(LANGUAGE) $(CFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

FUZZ_SECONDS ?= 5
# After the unit tests if both are asked for, so that two makes never write that build at once.
fuzz: | $(AFTER_SETUP) $(if $(filter test test-all unit-test,$(MAKECMDGOALS)),unit-test)
	+$(MAKE_SANITIZED) $(BUILD)/sanitized/fuzzer
	bash tests/fuzz/run.sh $(BUILD)/sanitized/fuzzer -max_total_time=$(FUZZ_SECONDS) $(FUZZ_TARGETS)

$(BUILD)/fuzzer: $(wildcard tests/fuzz/*.c) $(LIBRARY_OBJECTS)
	$(CC) $(LANGUAGE) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

lint: | $(AFTER_SETUP)
	+$(MAKE) -s -j$(CORES) BUILD=$(BUILD)/strict BINARY=$(BUILD)/strict/sbxrun WARNINGS='$(WARNINGS) -Werror' \
		lint-format lint-shell lint-python lint-javascript all tidy

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck $(SHELL_FILES)
	shellcheck --shell=bash tests/jobs/*.sh

lint-javascript:
	printf '%s\n' $(filter %.js,$(LOADERS)) | xargs -n 1 node --check

lint-python:
	$(PYTHON) -m flake8

# A file is checked again only if it, or a header that it includes, has changed.
TIDY_STAMPS = $(patsubst %,$(BUILD)/%.tidy,$(filter %.c,$(C_FILES)))
tidy: $(TIDY_STAMPS)
-include $(TIDY_STAMPS:=.d)

# The analyzer gives up on a function after this many steps. Its default of 225000 takes four times as long.
TIDY_STEPS ?= 50000
$(BUILD)/%.tidy: % .clang-tidy
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -MM -MP -MT $@ -MF $@.d $<
	clang-tidy --quiet $< -- $(LANGUAGE) -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS) 2>/dev/null
	@touch $@

format:
	clang-format -i $(C_FILES)

bench: test-programs
	sh tests/setup.sh peers
	$(PYTHON) tests/bench/bench.py $(BENCH_FLAGS)

# SOAK=0.1 runs a tenth. There are more workers than cores, because some faults leave a job waiting for its timeout.
soak: test-programs
	SOAK=$(or $(SOAK),full) $(PYTEST) -n 4 --dist loadgroup -rfEs --durations=10 -m soak \
		tests/soak tests/supervise/test_piped_input.py tests/run/test_live_sessions.py \
		tests/run/test_parallel_steps.py $(PYTEST_FLAGS)

include tests/projects/projects.mk
