# Runs the suites of public projects outside and inside sbxrun. Included by the Makefile.

SBXRUN ?= $(BINARY)

.PHONY: test-projects

# The binary is built unless SBXRUN names another one.
test-projects: $(filter $(BINARY),$(SBXRUN:./%=%))
	SBXRUN="$(SBXRUN)" $(PYTHON) tests/projects/run.py $(PROJECTS_FLAGS) $(PROJECTS)
