// Keeps the weights of an ONNX file out of memory while it is parsed.

#ifndef RADDLE_FRONTEND_ONNX_PAYLOADS_H
#define RADDLE_FRONTEND_ONNX_PAYLOADS_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace raddle::frontend {

/// Copies a serialised `ModelProto`, except that the elements of its tensors
/// become external data at their offsets in `fileName`, the file itself. Small
/// integer tensors and scalars stay. Returns nothing if the bytes are
/// malformed.
std::optional<std::string> stripPayloads(llvm::StringRef bytes,
                                         llvm::StringRef fileName);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_PAYLOADS_H
