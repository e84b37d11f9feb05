PYTHON ?= python$(file < .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install $(if $(CI),-qq) --disable-pip-version-check --constraint requirements.lock
# Threads that spin while they wait would take the other worker's core.
PYTEST = OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
QUICK = -m 'not slow and not real_time'
EXTRAS = train,ray,pursuit,pettingzoo,gym,vmas,dev

.PHONY: demo setup system test test-quick test-lowest test-jetson test-tensorrt lint bench results animation lock

demo: $(VENV)/plain.stamp
	$(BIN)/covey hil --episodes 10

setup: $(VENV)/dev.stamp

test: $(VENV)/dev.stamp
	$(PYTEST) -m 'not real_time'
	$(PYTEST) -m real_time

test-quick: $(VENV)/dev.stamp
	$(PYTEST) $(QUICK)

# The quick tests again on Python 3.10, with each dependency at the lower bound that pyproject.toml gives it. Needs
# micromamba.
LOWEST = $(abspath $(VENV))/lowest
test-lowest: $(VENV)/dev.stamp
	test -d $(LOWEST) || micromamba create -qy -p $(LOWEST) -c conda-forge python=3.10 pip
	sed -nE '/^dependencies/,/^dev /p' pyproject.toml | grep -oE '"[^"]+>=[0-9.]+' | \
		sed -E 's/"//; s/\[.*\]//; s/>=/==/' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install -qq --constraint $(LOWEST)/bounds.txt --editable '.[$(EXTRAS)]'
	$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile $(QUICK)

# The deploy tests' vehicles are real sshd servers, and the viewer's tests drive Chromium. Box2D is built with swig.
SYSTEM = chromium faketime fonts-dejavu-core iproute2 nftables openssh-client openssh-server python3 qemu-user swig systemd
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
APT = $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends
system:
	@dpkg -s $(SYSTEM) >/dev/null 2>&1 || { $(APT) $(SYSTEM); }

# The onboard tests on JetPack 6's versions. Then, under qemu, the compiler's tests and a flash of the real aarch64
# payload. Needs micromamba.
JETSON = $(abspath $(VENV))/jetson
JETPACK_6 = 'numpy<2' 'onnxruntime==1.23.*' 'ml_dtypes>=0.5' hypothesis onnx psutil pytest pytest-timeout
ARM_WHEELS = --python-version 3.10 --only-binary :all: $(foreach tag,2014 _2_27 _2_28,--platform manylinux$(tag)_aarch64)
ARM_PYTHON = qemu-aarch64 -cpu cortex-a76 -L $(JETSON)/arm/aarch64-conda-linux-gnu/sysroot \
	-E LD_LIBRARY_PATH=$(JETSON)/arm/lib -E PYTHONPATH=$(JETSON)/arm-packages $(JETSON)/arm/bin/python3.10
test-jetson: $(VENV)/dev.stamp
	test -d $(JETSON)/native || micromamba create -qy -p $(JETSON)/native -c conda-forge python=3.10 pip
	test -d $(JETSON)/arm || micromamba create -qy -p $(JETSON)/arm -c conda-forge --platform linux-aarch64 \
		python=3.10 sysroot_linux-aarch64=2.28 libstdcxx
	$(JETSON)/native/bin/python -m pip install -qq --editable . $(JETPACK_6) cuda-bindings==12.8.0 msgpack
	$(JETSON)/native/bin/python -m pip install -qq --upgrade --target $(JETSON)/arm-packages $(ARM_WHEELS) . $(JETPACK_6)
	$(BIN)/python tests/support/stored_policies.py $(JETSON)
	COVEY_TEST_POLICIES=$(JETSON) $(JETSON)/native/bin/pytest tests/onboard
	$(ARM_PYTHON) -m pytest --timeout 1800 tests/onboard/policy/compiler -k 'not bench_names and not crashes'
	COVEY_TEST_AARCH64=$(JETSON)/arm $(BIN)/pytest tests/deploy/test_jetson.py -k qemu

test-tensorrt: $(VENV)/dev.stamp
	$(BIN)/python -c "import tensorrt" || $(INSTALL) --editable '.[tensorrt]'
	COVEY_TEST_REAL_TENSORRT=1 $(BIN)/pytest tests/onboard/policy/test_tensorrt.py -k test_gpu

# mypy and import-linter can't follow package-dir, so they get a folder with a link named covey.
lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@command -v npx >/dev/null || { $(APT) npm; }
	npx --yes @biomejs/biome@2.6.13 ci --error-on-warnings
	linked=$$(mktemp -d) && trap 'rm -r "$$linked"' EXIT && ln -s "$(CURDIR)" "$$linked/covey" && cd "$$linked" && \
	"$(abspath $(BIN))/mypy" --config-file covey/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" $(addprefix covey/,$(PACKAGES)) && \
	"$(abspath $(BIN))/lint-imports" --config covey/pyproject.toml --no-cache

PACKAGES = onboard worlds train export sim_bridge deploy viewer cli

BENCHMARKS = pilot world fusion swarm paper scaling export own_world vmas_training viewer flash real_time endurance
bench: $(VENV)/dev.stamp
	for script in $(BENCHMARKS); do $(BIN)/python benchmarks/$$script.py || exit; done

results: $(VENV)/dev.stamp
	$(MAKE) bench BENCHMARKS="scores navigation other_worlds mavlink"

animation: $(VENV)/dev.stamp
	$(BIN)/python docs/animation.py

lock: $(VENV)/dev.stamp
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/plain.stamp: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# BenchMARL asks for torchvision and an old av, which only its videos use. That av has no wheel for this Python.
$(VENV)/dev.stamp: pyproject.toml requirements.lock | $(BIN)/python system
	$(INSTALL) --editable '.[$(EXTRAS)]'
	$(INSTALL) --no-deps benchmarl
	touch $@ $(VENV)/plain.stamp
