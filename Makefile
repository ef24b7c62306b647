CARGO ?= cargo
CARGO_TARGET_DIR ?= target
LAB := tests/lab/lab

# The lab installs these, at pinned versions.
TOOLS = $(shell $(LAB) tools)
NEXTEST = $(TOOLS)/cargo-nextest nextest run --locked --workspace

# Runs only the tests whose names contain this.
FILTER ?=
# The chaos seeds that `make soak` runs: SEEDS of them, from SEED or else from a random one.
SEED ?=
SEEDS ?= 25
# How long `make soak` watches memory.
MINUTES ?= 20

# What `make bench` measures, what it compares that with, and its workloads and options.
CONTROLLER ?= $(CARGO_TARGET_DIR)/release/openstack-cloud-controller-manager
PLUGIN ?= $(CARGO_TARGET_DIR)/release/cinder-csi-plugin
BASELINE ?=
BENCH ?=
RESULTS ?= $(CARGO_TARGET_DIR)/bench.jsonl

# Where the charts and manifests of `make release` look for its images.
REGISTRY ?= localhost
RELEASE = REGISTRY=$(REGISTRY) CARGO_TARGET_DIR=$(CARGO_TARGET_DIR) PYTHONPATH=tests/lab python3 -B

# Cargo leaves these out unless they are named.
PACKET_TESTS := --test deployment --test traffic --test claims --test teardown --test node

.PHONY: help bench demo test test-rootless test-traffic test-unit soak lint
.PHONY: test-older release release-check

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Watch both programs run a cluster on a real OpenStack, all on this machine
	CARGO=$(CARGO) $(LAB) demo

test: test-traffic test-rootless ## Run every test; needs root, and starts the labs unless they are up

test-rootless: ## Run all but the tests that need packets or disks
	$(NEXTEST) --no-run
	$(CARGO) test --locked --workspace --doc
	$(LAB) run $(NEXTEST) $(FILTER)

# Each deployment test has the cluster to itself, and the first of them wants it new.
test-traffic: TEST = $(NEXTEST) --offline --no-tests=warn
test-traffic: ## Run the tests that need a real cluster, for packets or disks; needs root
	$(LAB) install --cluster
	$(NEXTEST) --no-run $(PACKET_TESTS)
	$(LAB) run --cluster sh -c '\
		status=0; \
		$(TEST) --test deployment --test-threads=1 $(FILTER) || status=$$?; \
		$(TEST) --test traffic --test-threads=6 $(FILTER) || status=$$?; \
		$(TEST) --test claims --test teardown --success-output=final $(FILTER) || status=$$?; \
		$(TEST) --test node --test-threads=4 $(FILTER) || status=$$?; \
		exit $$status'

test-unit: ## Run the tests that need no lab
	$(NEXTEST) --lib $(FILTER)

bench: IN_LAB = $(LAB) run $(if $(filter rollout roll death replace,$(BENCH)),--cluster)
bench: ## Measure a controller, or with BENCH=volumes a CSI driver, beside BASELINE if given; see docs/performance.md
	$(CARGO) build --locked --release --workspace --bins
	$(if $(filter volumes,$(BENCH)),,$(IN_LAB)) $(CARGO_TARGET_DIR)/release/bench --results=$(RESULTS) \
		$(addprefix --controller=,$(CONTROLLER)) $(addprefix --plugin=,$(PLUGIN)) \
		$(addprefix --baseline=,$(BASELINE)) $(BENCH)

soak: TEST = $(NEXTEST) --profile=soak --no-tests=warn
soak: ## Run every scenario on the lab and many chaos seeds, and watch memory for a long time
	$(NEXTEST) --no-run
	TEST_CLOUD=lab $(LAB) run $(TEST) --test-threads=6 \
		--test services --test nodes --test routes --test operation $(FILTER)
	SEED=$(SEED) SEEDS=$(SEEDS) MINUTES=$(MINUTES) \
		$(LAB) run $(TEST) --test resilience --test controller --run-ignored=only $(FILTER)

test-older: TEST = $(NEXTEST) --profile=soak --test services --test contract --test controller
test-older: ## Run the Service and volume tests on OpenStack 2024.1 and Kubernetes 1.21
	$(TEST) --no-run
	LAB_RELEASE=2024.1 LAB_HOME=$(LAB_HOME:%=%-2024.1) LAB_STATE= LAB_PORT=$(or $(LAB_PORT),17100) \
		TEST_CLOUD=lab $(LAB) run $(TEST) --success-output=never --test-threads=6 $(FILTER) \
		-E 'binary(services)' -E 'binary(contract) and test(/::lab$$/)' \
		-E 'binary(controller) and test(/^(lab|annotations|cleanup)::/)'

release: ## Build binaries, images, charts, manifests, SBOMs and checksums; see docs/releasing.md
	$(RELEASE) release/build.py

release-check: ## Try what `make release` built, arm64 under QEMU
	$(RELEASE) release/check.py

lint: ## Check formatting, lints, types, alert rules, the workflow, licences and dependency sources
	@$(LAB) tools > /dev/null
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(TOOLS)/ruff format --check tests/lab release
	$(TOOLS)/ruff check tests/lab release
	cd tests/lab && $(TOOLS)/mypy
	$(TOOLS)/actionlint -shellcheck=$(TOOLS)/shellcheck .github/workflows/*.yaml
	$(TOOLS)/promtool test rules tests/packaging/alerts.test.yaml
	$(TOOLS)/cargo-deny --locked --workspace check licenses sources
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace $(PACKET_TESTS) -- -D warnings
	cp Cargo.lock fuzz/
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR) --no-default-features -- -D warnings
