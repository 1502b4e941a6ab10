# Builds and installs sbxrun. Packages are in src/packaging/packages.mk, and tests and linters in tests/checks.mk.
VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
BINARY ?= sbxrun
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
# The filter compiler runs on the build machine, so a cross build sets CC but not BUILD_CC.
BUILD_CC ?= cc
# Asked for once, and only by a recipe, since `make setup` may have to install the compiler first.
ARCH = $(eval ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine))))$(ARCH)

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wwrite-strings -Wundef -Wvla -Wimplicit-fallthrough
LANGUAGE := -std=c11 -D_GNU_SOURCE -DSBXRUN_VERSION='"$(VERSION)"' -Isrc
HARDENING_x86_64 := -fcf-protection
HARDENING_aarch64 := -mbranch-protection=standard
HARDENING = -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE \
	$(HARDENING_$(ARCH))
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
LINK_MODE ?= -pie
LINK = $(CC) $(CFLAGS) $(LINK_MODE) -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)

# Libraries are linked statically where an archive exists, so that the binary needs only libc and starts sooner.
archive_or_shared = $(or $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a)),-l$(1))
LIBRARIES := inih jansson nettle
LDLIBS ?= $(foreach library,$(LIBRARIES),$(call archive_or_shared,$(library)))

SOURCES := sbxrun.c $(filter-out src/core/filter/% src/core/forker/%,$(sort $(shell find src -name "*.c")))
GENERATED := $(BUILD)/filters.o $(BUILD)/profiles.o $(BUILD)/forker.o
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED)
PROFILES := $(sort $(wildcard profiles/*.ini))
LOADERS := $(sort $(wildcard profiles/loaders/*.*))
PAGES := $(patsubst man/%.scd,$(BUILD)/man/%,$(wildcard man/*.scd))

.PHONY: all man install uninstall clean setup demo
.DELETE_ON_ERROR:

all: $(BINARY)

$(BINARY): $(OBJECTS)
	$(LINK) -o $@ $^ $(LDLIBS)
	ln -sf $(@F) $(@D)/sbxrun-sh

$(BUILD)/%.o: %.c Makefile | $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(GENERATED): %.o: %.c
	$(COMPILE) -c -o $@ $<

$(BUILD)/filter_compiler: $(wildcard src/core/filter/*) src/core/filter.h | $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	$(BUILD_CC) $(LANGUAGE) $(WARNINGS) -O1 -o $@ $(filter %.c,$^) -lseccomp

$(BUILD)/filters.c: $(BUILD)/filter_compiler
	$< $(ARCH) >$@

$(BUILD)/profiles.c: src/policy/profile/embed.sh $(PROFILES) $(LOADERS) profiles profiles/loaders \
		| $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	sh $< builtin_profiles $(PROFILES) >$@
	sh $< builtin_loaders $(LOADERS) >>$@

# A template's interpreter loads this, so it is built without CFLAGS, which may ask for a sanitizer.
$(BUILD)/forker.so: $(wildcard src/core/forker/*.c) src/core/filter.c src/core/privileges.c src/util/fd.c $(BUILD)/filters.c \
		$(wildcard src/core/*.h src/util/*.h)
	$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) -O2 -fPIC -fvisibility=hidden -ffunction-sections -shared -s \
		-Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack -o $@ $(filter %.c,$^) -ldl

$(BUILD)/forker.c: $(BUILD)/forker.so
	{ echo '#include "run/warm/internal.h"'; echo 'const unsigned char forker_object[] = {'; \
		od -An -v -tu1 $< | sed 's/[0-9]\+/&,/g'; echo '};'; \
		echo 'const size_t forker_object_size = sizeof forker_object;'; } >$@

man: $(PAGES)

$(BUILD)/man/%: man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

SHARE = $(DESTDIR)$(PREFIX)/share
installed_page = $(SHARE)/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))

install: $(BINARY) $(PAGES)
	install -D -m 755 $(BINARY) "$(DESTDIR)$(PREFIX)/bin/sbxrun"
	ln -sf sbxrun "$(DESTDIR)$(PREFIX)/bin/sbxrun-sh"
	$(foreach page,$(PAGES),install -D -m 644 $(page) "$(call installed_page,$(page))" &&) true
	install -D -m 644 -t "$(SHARE)/sbxrun" src/packaging/docker-seccomp.json
	install -D -m 644 -t "$(SHARE)/sbxrun/profiles" $(PROFILES)
	install -D -m 644 -t "$(SHARE)/sbxrun/profiles/loaders" $(LOADERS)
	install -D -m 644 completions/sbxrun.bash "$(SHARE)/bash-completion/completions/sbxrun"
	install -D -m 644 completions/sbxrun.zsh "$(SHARE)/zsh/$(ZSH_FUNCTIONS)/_sbxrun"
	install -D -m 644 completions/sbxrun.fish "$(SHARE)/fish/vendor_completions.d/sbxrun.fish"
ZSH_FUNCTIONS ?= site-functions

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/sbxrun" "$(DESTDIR)$(PREFIX)/bin/sbxrun-sh" \
		$(foreach page,$(PAGES),"$(call installed_page,$(page))") \
		"$(SHARE)/bash-completion/completions/sbxrun" "$(SHARE)/zsh/$(ZSH_FUNCTIONS)/_sbxrun" \
		"$(SHARE)/fish/vendor_completions.d/sbxrun.fish"
	rm -rf "$(SHARE)/sbxrun/profiles" "$(SHARE)/sbxrun/docker-seccomp.json"

clean:
	rm -rf $(BUILD) $(BINARY) $(dir $(BINARY))sbxrun-sh

# With other goals, `make setup` installs only what they need.
OTHER_GOALS = $(or $(filter-out setup,$(MAKECMDGOALS)),test-all)
setup:
	sh tests/setup.sh $(if $(filter test-all bench,$(OTHER_GOALS)),slow,$(if $(filter-out demo all install,$(OTHER_GOALS)),all,build))

demo: $(BINARY)
	./$(BINARY) -p python.ini tests/jobs/demo.py

include src/packaging/packages.mk
-include tests/checks.mk
-include $(OBJECTS:.o=.d)
