# Tests, linters and benchmarks. Included by the Makefile.

C_FILES := sbxrun.c $(sort $(shell find src tests -name "*.[ch]" -not -path "tests/jobs/*")) tests/jobs/c_sum.c
SHELL_FILES := .ci/run $(shell find src -name "*.sh") $(wildcard tests/*.sh tests/fuzz/*.sh) completions/sbxrun.bash
CORES := $(shell nproc)
# The unit tests and the fuzzers share one build.
MAKE_SANITIZED = $(MAKE) -s -j$(CORES) CC=clang BUILD=$(BUILD)/sanitized HARDENING= WARNINGS= \
	CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
LIBRARY_OBJECTS = $(filter-out $(BUILD)/sbxrun.o,$(OBJECTS))
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

.PHONY: test unit-test run-unit-tests fuzz lint format tidy bench soak

test: $(BINARY) $(BUILD)/hog unit-test fuzz
	$(PYTHON) -m pytest -c tests/pytest.ini -n 2 --dist loadgroup tests $(PYTEST_FLAGS)

# The job that the ceilings are tried with. Static, so that it also runs in the guest.
$(BUILD)/hog: tests/support/hog.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O2 -static -pthread -o $@ $<

unit-test: | $(AFTER_SETUP)
	+$(MAKE_SANITIZED) run-unit-tests

run-unit-tests: $(BUILD)/unit
	ASAN_OPTIONS=detect_leaks=0 $<

$(BUILD)/unit: $(wildcard tests/unit/*.c) $(LIBRARY_OBJECTS)
	$(CC) $(LANGUAGE) $(CFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

FUZZ_SECONDS ?= 1
# After the unit tests if both are asked for, so that two makes never write that build at once.
fuzz: | $(AFTER_SETUP) $(if $(filter test unit-test,$(MAKECMDGOALS)),unit-test)
	+$(MAKE_SANITIZED) $(BUILD)/sanitized/fuzzer
	bash tests/fuzz/run.sh $(BUILD)/sanitized/fuzzer $(FUZZ_SECONDS) $(FUZZ_TARGETS)

$(BUILD)/fuzzer: tests/fuzz/fuzz.c $(LIBRARY_OBJECTS)
	$(CC) $(LANGUAGE) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

lint: | $(AFTER_SETUP)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	shellcheck --shell=bash tests/jobs/*.sh
	$(PYTHON) -m flake8
	printf '%s\n' $(filter %.js,$(LOADERS)) | xargs -n 1 node --check
	$(MAKE) -s -j$(CORES) BUILD=$(BUILD)/strict BINARY=$(BUILD)/strict/sbxrun WARNINGS='$(WARNINGS) -Werror' all tidy

tidy: $(patsubst %,$(BUILD)/%.tidy,$(filter %.c,$(C_FILES)))

# The analyzer gives up on a function after this many steps. Its default of 225000 takes four times as long.
TIDY_STEPS ?= 50000
$(BUILD)/%.tidy: % .clang-tidy $(filter %.h,$(C_FILES))
	@mkdir -p $(@D)
	clang-tidy --quiet $< -- $(LANGUAGE) -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS) 2>/dev/null
	@touch $@

format:
	clang-format -i $(C_FILES)

bench: $(BINARY) $(BUILD)/hog
	$(PYTHON) tests/bench/bench.py $(BENCH_FLAGS)

soak: $(BINARY) $(BUILD)/hog
	SOAK=whole $(PYTHON) -m pytest -c tests/pytest.ini -s tests/run/test_soak.py tests/supervise/test_piped_input.py $(PYTEST_FLAGS)
	$(PYTHON) tests/bench/bench.py scaling
