# The toolchain, the libraries and the references that the tests compare with.
# `./dev` creates this environment in the user's cache folder.
channels: [conda-forge]
dependencies:
  # Compiler
  - mlir=21.1.8
  - llvmdev=21.1.8
  - clangxx=21.1.8
  - clangdev=21.1.8
  - lld=21.1
  - libxml2-devel
  - zlib
  - libonnx=1.22
  - nlohmann_json
  - libzip
  - yaml-cpp
  # Runtime
  - libprotobuf=7.35
  - cli11
  - xxhash
  - ucx=1.22
  # Jobs on many hosts
  - libcurl
  - openssl
  - etcd
  # Data by URI, and accounting
  - libarrow=25
  - libparquet=25
  - libsqlite
  # The Python package
  - nanobind
  - fastapi
  - uvicorn
  - prometheus_client
  # Build, test and lint
  - cmake
  - ninja
  - ccache
  - lit
  - gtest
  - gmock
  - clang-format=21.1.8
  - clang-tools=21.1.8
  - pytest
  - pytest-xdist
  - pyarrow-core
  - seaweedfs
  - ruff
  - mypy
  - openai
  # References
  - python=3.11
  - pytorch-cpu=2.13
  - transformers=5.17
  - onnx=1.22
  - onnxruntime=1.26=*cpu*
  - safetensors
  - pip
  - pip:
      - onnxscript==0.7.2
      - expecttest # PyTorch's OpInfo imports it.
