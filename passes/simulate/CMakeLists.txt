# Plain C++, with no MLIR in it. The search's time is spent here.
add_library(RaddleSimulate STATIC
  Amount.cpp
  BlockCost.cpp
  Clocks.cpp
  DeviceLadder.cpp
  Explanations.cpp
  FaultCosts.cpp
  Kernels.cpp
  Network.cpp
  Search.cpp
  Simulator.cpp
  StageCuts.cpp
  StepCosts.cpp
  WhatIf.cpp
)
target_link_libraries(RaddleSimulate PUBLIC RaddleCallOrder RaddleCluster)
