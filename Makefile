# Plain `make` only builds. The other targets first install what they lack: see scripts/setup.
PYTHON := .venv/bin/python
FUZZ_SECONDS ?= 20
MODELS ?= $(HOME)/.cache/taut-models

C_FILES = git ls-files '*.h' '*.c' '*.cpp' '*.cu' '*.cuh'

.PHONY: all demo test test-rust test-wheel wheel test-threads test-arm test-models sanitized test-sanitized \
        fuzz lint format pack install clean

all:
	cmake -S . -B build -G Ninja $(CMAKE_FLAGS)
	cmake --build build --parallel $$(nproc)

demo:
	scripts/setup
	$(MAKE) all
	PYTHONPATH=build/python $(PYTHON) samples/similarity.py

test:
	scripts/setup --browser --hosts --rust $(SETUP_FLAGS)
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	ctest --test-dir build --output-on-failure
	$(PYTHON) -m pytest tests/python tests/files tests/promises tests/package tests/compatibility tests/hosts \
	  tests/docs
	$(MAKE) test-rust

test-rust:
	scripts/setup --rust
	$(MAKE) all
	scripts/cargo test
	scripts/cargo run --example serve

test-wheel: wheel
	$(PYTHON) -m pytest tests/wheel

# auditwheel copies in the libraries that a system may lack. MPI must be the one that mpirun is of.
wheel:
	scripts/setup --cuda --hosts --wheel
	rm -rf build-wheel/dist dist/taut-*.whl
	$(PYTHON) -m pip wheel --no-build-isolation --no-deps --wheel-dir build-wheel/dist .
	PATH=$(CURDIR)/.venv/bin:$$PATH auditwheel repair --exclude 'libmpi.so*' --wheel-dir dist \
	  build-wheel/dist/*.whl

# Only the runtime is built again. ThreadSanitizer needs addresses that are not randomised.
test-threads:
	scripts/setup
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	cmake -S . -B build/tsan -G Ninja -DTAUT_TESTS=ON -DTAUT_CUDA=OFF -DTAUT_ONEDNN=OFF \
	  '-DCMAKE_CXX_FLAGS=-fsanitize=thread -g1'
	cmake --build build/tsan --parallel $$(nproc) --target taut_serving cpu_run
	TAUT_SERVING=$(CURDIR)/build/tsan/bin/taut_serving setarch -R \
	  $(PYTHON) -m pytest tests/python/test_serving.py -s -k 'eight_threads and cpu'

# It leaves out the tests that would need NVRTC for Arm, and one that starts a thread in a forked
# child, which qemu 7 cannot do.
NOT_UNDER_QEMU := */sm_*:Chains.*:For/Staging.*:Sparsity.*:DriverOnlyPlans.*:LaunchLimits.*:*.AllCompileAKernel*
test-arm:
	scripts/setup --aarch64
	cmake -S . -B build/aarch64 -G Ninja --toolchain cmake/aarch64.cmake -DTAUT_TESTS=ON \
	  -DTAUT_MPI=OFF -DTAUT_ONEDNN=OFF -DTAUT_PYTHON=OFF
	cmake --build build/aarch64 --parallel $$(nproc)
	GTEST_FILTER='-$(NOT_UNDER_QEMU):Fork.LeavesAContextAbleToSubmit' \
	  ctest --test-dir build/aarch64 --output-on-failure --parallel $$(nproc)
	TAUT_PROGRAM=$(CURDIR)/scripts/taut-aarch64 $(PYTHON) -m pytest tests/arm

sanitized:
	scripts/setup --sanitize
	cmake -S . -B build/sanitized -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DTAUT_SANITIZE=ON \
	  -DTAUT_TESTS=ON -DTAUT_CUDA=OFF -DTAUT_MPI=OFF -DTAUT_ONNXRUNTIME=OFF -DTAUT_PYTHON=OFF

# Before Clang 17, the leak checker misreads the thread-local memory of modules, and crashes.
test-sanitized fuzz: export LSAN_OPTIONS = intercept_tls_get_addr=0
# Running out of memory must be Taut's error, and not the sanitizer's.
test-sanitized: export ASAN_OPTIONS = allocator_may_return_null=1
test-sanitized: all sanitized
	cmake --build build/sanitized --parallel $$(nproc)
	ctest --test-dir build/sanitized --output-on-failure
	TAUT_SANITIZED=1 TAUT_PROGRAM=$(CURDIR)/build/sanitized/bin/taut $(PYTHON) -m pytest tests/files \
	  tests/python/test_onnx_suite.py tests/python/test_*operators.py

fuzz: all sanitized
	cmake --build build/sanitized --parallel $$(nproc) --target fuzz_arrays fuzz_mindspore fuzz_onnx \
	  fuzz_plan fuzz_text
	$(PYTHON) scripts/fuzz.py build/sanitized $(FUZZ_SECONDS)

test-models:
	scripts/setup --hosts --models
	$(MAKE) all
	$(PYTHON) -m pytest tests/models tests/package tests/docs/test_python.py --model-folder $(MODELS)

lint:
	scripts/setup --hosts --lint --rust
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	$(C_FILES) | xargs clang-format --dry-run --Werror
	$(PYTHON) scripts/tidy.py build
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	scripts/rust-bindings --check
	cd rust && cargo fmt --check
	scripts/cargo clippy --all-targets -- -D warnings
	scripts/cargo clippy --package taut --no-default-features -- -D warnings

format:
	$(C_FILES) | xargs clang-format -i
	$(PYTHON) -m ruff format
	cd rust && cargo fmt

pack:
	scripts/setup --cuda
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	scripts/pack

install: all
	cmake --install build $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf build build-wheel dist rust/target
