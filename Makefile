# Plain `make` only builds. The other targets first install what they lack: see scripts/setup.
PYTHON := .venv/bin/python
MODELS ?= $(HOME)/.cache/taut-models

.PHONY: all demo test test-threads test-models lint format pack install clean

all:
	cmake -S . -B build -G Ninja $(CMAKE_FLAGS)
	cmake --build build --parallel $$(nproc)

demo:
	scripts/setup
	$(MAKE) all
	$(PYTHON) samples/similarity.py

test:
	scripts/setup $(SETUP_FLAGS)
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	ctest --test-dir build --output-on-failure
	$(PYTHON) -m pytest tests/python

# Only the runtime is built again. ThreadSanitizer needs addresses that are not randomised.
test-threads:
	scripts/setup
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	cmake -S . -B build/tsan -G Ninja -DTAUT_TESTS=ON -DTAUT_CUDA=OFF -DTAUT_ONEDNN=OFF \
	  '-DCMAKE_CXX_FLAGS=-fsanitize=thread -g1'
	cmake --build build/tsan --parallel $$(nproc) --target taut_serving cpu_run
	TAUT_SERVING=$(CURDIR)/build/tsan/bin/taut_serving setarch -R \
	  $(PYTHON) -m pytest tests/python/test_serving.py -s -k 'eight_threads and cpu'

test-models:
	scripts/setup --models
	$(MAKE) all
	$(PYTHON) -m pytest tests/models --model-folder $(MODELS)

lint:
	scripts/setup --lint
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	git ls-files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror
	$(PYTHON) scripts/tidy.py build
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

format:
	git ls-files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format -i
	$(PYTHON) -m ruff format

pack:
	scripts/setup --cuda
	$(MAKE) all CMAKE_FLAGS=-DTAUT_TESTS=ON
	scripts/pack

install: all
	cmake --install build $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf build dist
