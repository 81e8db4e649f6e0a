find_package(libzip CONFIG REQUIRED GLOBAL)

raddle_compiler_library(RaddleFrontendTorch
  SOURCES
    ActivationRules.cpp
    Archive.cpp
    CreationRules.cpp
    ElementwiseRules.cpp
    Expression.cpp
    GraphImporter.cpp
    Importer.cpp
    IndexingRules.cpp
    InputShapes.cpp
    LossRules.cpp
    MovementRules.cpp
    Node.cpp
    NormalizationRules.cpp
    ProductRules.cpp
    Program.cpp
    RandomRules.cpp
    ReductionRules.cpp
    Rules.cpp
    Scalar.cpp
    Scope.cpp
    SizeRules.cpp
    SortingRules.cpp
    State.cpp
    Tensor.cpp
    Ties.cpp
    ViewRules.cpp
    Weights.cpp
    WindowRules.cpp
  LINK RaddleFrontendCommon)
target_link_libraries(RaddleFrontendTorch PRIVATE libzip::zip nlohmann_json::nlohmann_json)
