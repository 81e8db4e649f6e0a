add_library(RaddleCudaOps STATIC
  cuda/Libraries.cpp
  cuda/Matmul.cpp
  cuda/View.cpp
)
target_link_libraries(RaddleCudaOps PUBLIC RaddleFormat RaddleCudaHeaders)
