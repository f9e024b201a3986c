# make install [FULL=1] [ENGINE=docker] [NO_REGISTRY=1] [EXTRA_CA_CERT_PATH=ca.pem] [CODEX_VERSION=...]
#
# Any version in the Containerfile, and any agent's, can be set like CODEX_VERSION. Only the
# command line counts, because tools such as nvm export NODE_VERSION for their own use.
VENV ?= .venv
ENGINES ?= podman docker rootful remote
export VENV ALL FULL NO_REGISTRY
ifdef ENGINE
export SANDBOX_ENGINE := $(ENGINE)
endif

given = $(if $(findstring command line,$(origin $1)),'--build-arg=$1=$($1)')
pins := $(foreach name,$(filter %_VERSION,$(.VARIABLES)),$(call given,$(name)))

.PHONY: help install uninstall test test-all test-setup test-tools test-images lint test-unit test-live bench

help: ## List the targets.
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

install: ## Install sandbox, an engine if there is none, and the image.
	@scripts/install $(pins)

uninstall: ## Remove sandbox and its images. Settings and conversations stay.
	@scripts/uninstall

test: test-tools ## Set up, lint and test, as CI does. Needs Debian, and root or sudo.
	$(MAKE) --jobs=2 test-images lint test-unit
	$(MAKE) test-live

test-all: ## The same with the full image, and more tests on Docker and remote Podman. TEST_PODMAN=PREFIX swaps Podman.
	$(MAKE) test FULL=1 ALL=1

test-setup: test-tools ## Install the test tools and engines, and build the test images.
	$(MAKE) test-images

test-tools:
	scripts/test-setup

test-images:
	scripts/test-images

lint: ## Check style and types.
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

test-unit: ## Run the tests that need no engine.
	$(VENV)/bin/pytest -q -n 2 tests/unit

test-live: ## Run the tests on real engines. ENGINES=docker picks one.
	@failed=; for engine in $(ENGINES); do \
	    echo "Live tests on $$engine"; \
	    tests/on $$engine pytest -q -n 2 --dist worksteal tests/live || failed="$$failed $$engine"; \
	done; [ -z "$$failed" ] || { echo "Live tests failed on:$$failed"; exit 1; }

bench: ## Measure start-up, network and snapshot speed.
	benchmarks/run
