find_package(libzip CONFIG REQUIRED GLOBAL)

raddle_compiler_library(RaddleFrontendTorch
  SOURCES
    ActivationRules.cpp
    Archive.cpp
    ArrangementRules.cpp
    BackwardRules.cpp
    ComplexNodes.cpp
    ComplexRules.cpp
    CreationRules.cpp
    CustomOperators.cpp
    ElementwiseRules.cpp
    Expression.cpp
    GraphImporter.cpp
    HigherOrder.cpp
    Importer.cpp
    IndexingRules.cpp
    InputShapes.cpp
    LinearAlgebraRules.cpp
    LossRules.cpp
    MovementRules.cpp
    Node.cpp
    NormalizationRules.cpp
    ProductRules.cpp
    Program.cpp
    QuantizationRules.cpp
    RandomRules.cpp
    RecurrentRules.cpp
    ReductionRules.cpp
    Rules.cpp
    Scalar.cpp
    Scope.cpp
    SelectionRules.cpp
    SizeRules.cpp
    SortingRules.cpp
    SpecialRules.cpp
    State.cpp
    Tensor.cpp
    Ties.cpp
    ViewRules.cpp
    Weights.cpp
    WindowRules.cpp
  LINK RaddleFrontendCommon RaddleFormat)
target_link_libraries(RaddleFrontendTorch PRIVATE libzip::zip nlohmann_json::nlohmann_json)
