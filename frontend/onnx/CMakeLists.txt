find_package(ONNX CONFIG REQUIRED GLOBAL)

raddle_compiler_library(RaddleFrontendOnnx
  SOURCES
    ActivationRules.cpp
    AttentionRules.cpp
    ControlOperators.cpp
    Definitions.cpp
    DetectionRules.cpp
    ElementwiseRules.cpp
    ExporterChanges.cpp
    FusedAttentionRules.cpp
    FusedRules.cpp
    GraphImporter.cpp
    Heads.cpp
    Importer.cpp
    IndexingRules.cpp
    KnownNumber.cpp
    LossRules.cpp
    ModelFile.cpp
    Node.cpp
    NormalizationRules.cpp
    Payloads.cpp
    QuantizationRules.cpp
    RecurrentRules.cpp
    ReductionRules.cpp
    ResizeRules.cpp
    Rules.cpp
    SequenceRules.cpp
    ShapeEvaluator.cpp
    SignalRules.cpp
    SourceRules.cpp
    State.cpp
    Tables.cpp
    Tensors.cpp
    TextRules.cpp
    ViewRules.cpp
    WindowRules.cpp
  LINK RaddleFrontendCommon)
target_link_libraries(RaddleFrontendOnnx PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
