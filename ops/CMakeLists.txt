add_library(RaddleCudaOps STATIC
  cuda/Attention.cpp
  cuda/Convolution.cpp
  cuda/Cudnn.cpp
  cuda/Libraries.cpp
  cuda/Matmul.cpp
  cuda/View.cpp
)
target_link_libraries(RaddleCudaOps PUBLIC RaddleFormat RaddleCudaHeaders)
