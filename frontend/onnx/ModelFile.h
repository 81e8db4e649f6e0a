// Reads an ONNX file, and finds its external data.

#ifndef RADDLE_FRONTEND_ONNX_MODELFILE_H
#define RADDLE_FRONTEND_ONNX_MODELFILE_H

#include "llvm/ADT/StringMap.h"

#include <map>
#include <onnx/onnx_pb.h>

namespace raddle::frontend {

/// The oldest version of the standard operators that the rules follow.
constexpr int kOldestOpset = 13;
constexpr int kMaxCallDepth = 100;

/// Versions by domain; the standard operators' domain is "".
using OpsetVersions = llvm::StringMap<int>;
OpsetVersions
opsetVersions(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>
                  &imports);
llvm::StringRef canonicalDomain(llvm::StringRef domain);

/// Its methods throw `graph::BuildError`.
class OnnxModelFile {
public:
  /// Weights that are in the file become external data that points back at it,
  /// and an older opset is converted to `kOldestOpset`.
  explicit OnnxModelFile(llvm::StringRef path);

  const onnx::ModelProto &getModel() const { return model; }
  /// The version of the standard operators before any conversion.
  int getWrittenOpset() const { return writtenOpset; }
  /// The model's own function that `node` calls, or null.
  const onnx::FunctionProto *findFunction(const onnx::NodeProto &node) const;
  /// The real path of a file of external data, which must be in the model's
  /// folder.
  const std::string &locate(llvm::StringRef location);

private:
  void parse();
  void indexFunctions();
  void
  countNodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes,
             int depth, int64_t &total) const;
  void convertOpset();

  std::string path;
  onnx::ModelProto model;
  /// By domain, name and overload.
  std::map<std::array<llvm::StringRef, 3>, const onnx::FunctionProto *>
      functions;
  int writtenOpset = 0;
  llvm::StringMap<std::string> located;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_MODELFILE_H
