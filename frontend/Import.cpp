// Chooses a front end by a file's first bytes, and explains files that hold no
// graph.

#include "frontend/Import.h"

#include "frontend/onnx/Importer.h"
#include "frontend/torch/Archive.h"
#include "frontend/torch/Importer.h"

#include "llvm/Support/FileSystem.h"

#include <cstring>
#include <fstream>

namespace raddle::frontend {

/// Why the file that begins with `head` is no model, or nothing if it may be.
static std::optional<std::string> explainForeignFile(StringRef head) {
  auto needsExport = [](StringRef kind) {
    return ("it is " + kind + "; " + pt2::kHowToExport).str();
  };
  if (head.empty())
    return needsExport("empty");
  // The length of a JSON header, which is far below 4 GiB, then the header.
  if (head.substr(4).starts_with(StringRef("\0\0\0\0{", 5)))
    return needsExport("a safetensors file, which holds weights and no graph");
  if (head.starts_with("\x80"))
    return needsExport("a pickle, such as an old torch.save file");
  if (head.starts_with("GGUF"))
    return needsExport("a GGUF file, which holds weights and no graph");
  if (head.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the model with git lfs pull";
  return std::nullopt;
}

OwningOpRef<ModuleOp> importModel(StringRef path, MLIRContext *context,
                                  const ImportOptions &options) {
  auto refuse = [&](const Twine &reason) {
    emitError(UnknownLoc::get(context))
        << "cannot import '" << path << "': " << reason;
    return nullptr;
  };
  llvm::sys::fs::file_status status;
  if (std::error_code error = llvm::sys::fs::status(path, status))
    return refuse(error.message() + "; name a .onnx or a .pt2 file");
  if (llvm::sys::fs::is_directory(status))
    return refuse("it is a folder with no config.json; name a .onnx or a .pt2 "
                  "file in it, or " +
                  pt2::kHowToExport);
  if (!llvm::sys::fs::is_regular_file(status))
    return refuse("it is not a regular file; save the model to one first");

  std::ifstream file(path.str(), std::ios::binary);
  if (!file)
    return refuse(Twine("it cannot be read: ") + std::strerror(errno));
  std::string head(32, '\0');
  head.resize(file.read(head.data(), std::ssize(head)).gcount());
  if (StringRef(head).starts_with("PK"))
    return importPt2(path, context, options);
  if (std::optional<std::string> reason = explainForeignFile(head))
    return refuse(*reason);
  return importOnnx(path, context, options);
}

} // namespace raddle::frontend
