# Finds the headers of CUDA 13, cuBLASLt, cuDNN and NCCL. Nothing links their
# libraries, which are opened when a plan needs them. Without the headers, the
# runtime is built for the CPU alone.

option(RADDLE_BUILD_CUDA "Build the CUDA device, if its headers are found" ON)

set(RADDLE_HAS_CUDA ${RADDLE_BUILD_CUDA})
if(RADDLE_BUILD_CUDA)
  add_library(RaddleCudaHeaders INTERFACE)
  foreach(header IN ITEMS cuda cublasLt cudnn nccl)
    find_path(RADDLE_${header}_INCLUDE_DIR ${header}.h
      HINTS ENV CUDA_HOME ENV CUDA_PATH
      PATHS /usr/local/cuda /opt/cuda
      PATH_SUFFIXES include)
    if(RADDLE_${header}_INCLUDE_DIR)
      # Last, so that a system folder cannot shadow the toolchain's own headers.
      target_compile_options(RaddleCudaHeaders INTERFACE
        "SHELL:-idirafter ${RADDLE_${header}_INCLUDE_DIR}")
    else()
      message(NOTICE "${header}.h was not found (set CUDA_HOME): building without the CUDA device")
      set(RADDLE_HAS_CUDA OFF)
    endif()
  endforeach()
endif()
