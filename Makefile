# Each target first installs what it needs: Debian packages through apt, Python packages into build/venv.
PYTHON ?= python3
JOBS ?= $(shell nproc)
# Off outside CI, where another compiler's warnings must not stop the build.
WERROR ?= OFF
PREFIX ?= /usr/local

VENV := $(CURDIR)/build/venv
BUILD_PACKAGES := gcc libc6-dev cmake ninja-build llvm-19-dev libnanopb-dev libjansson-dev libzip-dev libcmocka-dev \
                  clang-19 libc6-dev-arm64-cross libzstd-dev python3-dev python3-venv
TEST_PACKAGES := mlir-22-tools qemu-user gcc-aarch64-linux-gnu
DIST_PACKAGES := dpkg-dev file git pkgconf
LINT_PACKAGES := clang-format-19 clang-tidy-19
FUZZ_PACKAGES := clang-19 libclang-rt-19-dev
C_FILES = $(shell find include src python tests bench -name '*.[ch]')

# $(call configure,FOLDER,OPTIONS) and $(call compile,FOLDER,OPTIONS,TARGETS)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(VENV)/bin/python" \
            -DTEGULA_WERROR=$(WERROR) $(2)
compile = $(call configure,$(1),$(2)) && ninja -C $(1) -j $(JOBS) $(3)
# $(call run_tests,FOLDER,ENVIRONMENT): the C unit tests, then the Python ones in that environment.
run_tests = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error && \
            PYTHONPATH="$(CURDIR)/$(1)/python" $(2) build/venv/bin/python -m pytest -n $(JOBS) $(PYTEST_FLAGS)

.PHONY: build run test lint format docs sanitize fuzz bench bench-conversions bench-gpu bench-pim bench-products bench-ptx clean gpu \
        packages test-packages lint-packages test-aarch64 test-threads test-ray
.PHONY: install wheel deb test-installs dist-packages
.NOTPARALLEL:

build: build/venv/examples.installed
	$(call compile,build,-DCMAKE_BUILD_TYPE=Release -DTEGULA_STATIC_LLVM=ON,tegula tegula_layout tegula_cli _native)

run: build
	build/venv/bin/python examples/small_cnn.py build/example
	build/tegula inspect build/example/model.onnx
	build/tegula run build/example/model.onnx --input image=build/example/image.npy
	build/tegula bench build/example/model.onnx --profile

install: build
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

wheel: | build/venv/bin/pip
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) "$(VENV)/bin/python" -m pip wheel --disable-pip-version-check --no-deps -w dist .

deb: dist-packages build
	cpack --config build/CPackConfig.cmake -B build/deb
	mkdir -p dist && mv build/deb/*.deb dist

test-installs: wheel deb build/venv/tests.installed
	"$(VENV)/bin/python" -m pytest tests/installs $(PYTEST_FLAGS)

test: test-packages build/venv/tests.installed
	$(call compile,build/test,-DTEGULA_ASSERTS=ON)
	$(call run_tests,build/test)

test-threads: build/venv/tests.installed
	$(call compile,build/test,-DTEGULA_ASSERTS=ON,serving_test serving_races pool_races)
	export XDG_CACHE_HOME="$(CURDIR)/build/test/cache" TSAN_OPTIONS=die_after_fork=0 && \
	  build/test/serving_test 100000 && build/test/pool_races && build/test/serving_races 8000

# Ray has an environment of its own, so that its many dependencies stay out of the other tests'.
test-ray: build build/ray-venv/installed
	PYTHONPATH="$(CURDIR)/build/python" build/ray-venv/bin/python -m pytest tests/cluster $(PYTEST_FLAGS)

build/ray-venv/installed: tests/cluster/requirements.txt | packages
	$(PYTHON) -m venv build/ray-venv
	build/ray-venv/bin/python -m pip install --disable-pip-version-check --quiet -r $<
	touch $@

test-aarch64: MODELS := squeezenet1_1 minilm_16 lstm
test-aarch64: test-packages build/venv/tests.installed build/venv/bench.installed
	$(call compile,build/test,-DTEGULA_ASSERTS=ON,tegula_cli _native)
	build/venv/bin/python -m bench.export $(MODELS)
	PYTHONPATH="$(CURDIR)/build/test/python:$(CURDIR)" build/venv/bin/python tests/python/aarch64_cases.py --jobs $(JOBS) \
	  $(addprefix build/models/torchscript/,$(MODELS))

# Python itself is not instrumented, so it needs the sanitizer preloaded, and never frees everything. Leaks are found by
# the unit tests and through the command line.
sanitize: export UBSAN_OPTIONS = print_stacktrace=1
sanitize: test-packages build/venv/tests.installed
	$(call compile,build/sanitize,-DTEGULA_SANITIZE=ON -DCMAKE_C_FLAGS=-O1)
	$(call run_tests,build/sanitize,ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6")

fuzz: build build/venv/tests.installed
	@scripts/install-packages $(FUZZ_PACKAGES)
	$(call compile,build/fuzz,-DCMAKE_C_COMPILER=clang-19 -DCMAKE_C_FLAGS=-O1 -DTEGULA_SANITIZE=ON -DTEGULA_FUZZ=ON,fuzzers)
	PYTHONPATH="$(CURDIR)/build/python" build/venv/bin/python tests/python/fuzzing.py build/fuzz $(FUZZ_READERS) \
	  --seconds $(or $(FUZZ_SECONDS),60) --jobs $(JOBS)

lint: lint-packages build/venv/tests.installed
	clang-format-19 --dry-run --Werror $(C_FILES)
	build/venv/bin/ruff format --check .
	build/venv/bin/ruff check .
	build/venv/bin/mypy
	$(call configure,build/test,-DTEGULA_ASSERTS=ON)
	run-clang-tidy-19 -quiet -p build/test -j $(JOBS)

format: lint-packages build/venv/tests.installed
	clang-format-19 -i $(C_FILES)
	build/venv/bin/ruff format .

docs: build/venv/tests.installed
	$(call compile,build/test,-DTEGULA_ASSERTS=ON,operators_page)
	build/test/operators_page write docs/operators.md

bench: build build/venv/bench.installed
	PYTHONPATH="$(CURDIR)/build/python" build/venv/bin/python -m bench $(BENCH_FLAGS)

bench-gpu: gpu build build/venv/tests.installed build/venv/bench.installed
	PYTHONPATH="$(CURDIR)/build/python" build/venv/bin/python -m bench.gpu $(BENCH_FLAGS)

bench-ptx: build build/venv/bench.installed
	build/venv/bin/python -m bench.gpu.registers $(BENCH_FLAGS)

bench-products: build build/venv/tests.installed
	PYTHONPATH="$(CURDIR)/build/python:tests/python" build/venv/bin/python -m bench.products $(BENCH_FLAGS)

bench-pim: build build/venv/bench.installed
	build/venv/bin/python -m bench.pim $(BENCH_FLAGS)

# TRITON_PYTHON names an interpreter that has Triton 3.6.0.
bench-conversions: build/venv/tests.installed
	$(call compile,build/test,-DTEGULA_ASSERTS=ON,conversion_trials)
	$(or $(TRITON_PYTHON),$(PYTHON)) bench/conversions.py build/test/conversion_trials $(BENCH_FLAGS)

clean:
	rm -rf build

gpu:
	@$(PYTHON) -m bench.gpu.probe

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

test-packages:
	@scripts/install-packages $(TEST_PACKAGES)

dist-packages:
	@scripts/install-packages $(DIST_PACKAGES)

lint-packages:
	@scripts/install-packages $(LINT_PACKAGES)

build/venv/bin/pip: | packages
	$(PYTHON) -m venv build/venv

# It pins an ml_dtypes that is too old for onnx, and works with a newer one.
build/venv/tests.installed: WITHOUT_DEPENDENCIES := tosa-tools

build/venv/%.installed: %/requirements.txt | build/venv/bin/pip
	build/venv/bin/python -m pip install --disable-pip-version-check --quiet -r $<
	$(if $(WITHOUT_DEPENDENCIES),build/venv/bin/python -m pip install --disable-pip-version-check --quiet --no-deps $(WITHOUT_DEPENDENCIES))
	touch $@
