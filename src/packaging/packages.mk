# Builds the source tarball, the static binary and the Debian package, in $(BUILD). Included by the Makefile.

SHIPPED := Makefile README.md sbxrun.c src profiles tests completions man .ci .clang-format .clang-tidy .flake8 \
	.gitignore .pre-commit-hooks.yaml

.PHONY: dist static deb

dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/sbxrun-$(VERSION).tar.gz --transform 's,^,sbxrun-$(VERSION)/,' --exclude __pycache__ \
		--sort name --owner 0 --group 0 --numeric-owner $(SHIPPED)

static:
	$(MAKE) BUILD=$(BUILD)/static BINARY=$(BUILD)/sbxrun-static LINK_MODE='-static-pie -s' CPPFLAGS=-DSBXRUN_STATIC LIBRARIES='$(LIBRARIES) ssl crypto archive z zstd'

deb: $(BINARY)
	rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr ZSH_FUNCTIONS=vendor-completions
	sh src/packaging/deb.sh $(BUILD)/deb $(VERSION) $(BUILD)
