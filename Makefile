PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
BIN := $(VENV)/bin
# Two single-threaded workers. A test file stays in one worker, so that its fixtures are built once.
PYTEST := pytest -n 2 --dist loadfile
test test-compiled test-forks: export OMP_NUM_THREADS := 1

.PHONY: demo test lint test-compiled test-forks

demo: $(VENV)/.installed
	$(BIN)/mmtline demo

test: $(VENV)/.installed
	$(BIN)/$(PYTEST)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --prefer-binary -e ".[lite,dev]"
	@# OpenMMLab asks for the desktop build of OpenCV, which needs a libGL that servers lack.
	$(BIN)/python -c "import cv2" 2>/dev/null || $(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

# The suite on torch 2.1.2 with compiled mmcv. Needs a C++ compiler, and PYTHON set to Python 3.10 or 3.11.
COMPILED ?= .venv-compiled
test-compiled:
	$(PYTHON) -m venv $(COMPILED)
	$(COMPILED)/bin/pip install torch==2.1.2 torchvision==0.16.2 "numpy<2" "opencv-python<4.12" "setuptools<81" wheel ninja
	PATH="$(abspath $(COMPILED))/bin:$$PATH" $(COMPILED)/bin/pip install --no-build-isolation mmcv==2.1.0 "numpy<2"
	$(COMPILED)/bin/pip install -e ".[openmmlab,dev]" "numpy<2"
	$(COMPILED)/bin/$(PYTEST)

# The suite on the OneDL forks. MMCV_WITH_OPS=0 builds onedl-mmcv without compiling its ops.
FORKS ?= .venv-forks
test-forks:
	$(PYTHON) -m venv $(FORKS)
	MMCV_WITH_OPS=0 $(FORKS)/bin/pip install --prefer-binary -e ".[dev]" \
		onedl-mmengine onedl-mmcv onedl-mmdetection onedl-mmpretrain
	$(FORKS)/bin/python -c "import cv2" 2>/dev/null || $(FORKS)/bin/pip install --force-reinstall --no-deps opencv-python-headless
	$(FORKS)/bin/$(PYTEST)
