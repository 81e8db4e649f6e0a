find_package(ONNX CONFIG REQUIRED GLOBAL)

raddle_compiler_library(RaddleFrontendOnnx
  SOURCES
    ActivationRules.cpp
    AttentionRules.cpp
    Definitions.cpp
    ElementwiseRules.cpp
    ExporterChanges.cpp
    GraphImporter.cpp
    Importer.cpp
    IndexingRules.cpp
    KnownNumber.cpp
    LossRules.cpp
    ModelFile.cpp
    Node.cpp
    NormalizationRules.cpp
    Payloads.cpp
    ReductionRules.cpp
    ResizeRules.cpp
    Rules.cpp
    ShapeEvaluator.cpp
    SourceRules.cpp
    State.cpp
    Tables.cpp
    Tensors.cpp
    ViewRules.cpp
    WindowRules.cpp
  LINK RaddleFrontendCommon)
target_link_libraries(RaddleFrontendOnnx PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
