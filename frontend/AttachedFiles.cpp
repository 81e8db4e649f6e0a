// Reads a model's attachments from its archive, or from a folder.

#include "frontend/AttachedFiles.h"

#include "dialects/graph/Size.h"
#include "frontend/torch/Archive.h"
#include "runtime/format/JsonLimits.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fstream>

namespace raddle::frontend {

constexpr const char *kAttachedNames[] = {
    "chat_template.jinja",     "config.json",    "generation_config.json",
    "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"};

Result<AttachedFiles> readFilesInModel(const std::string &path) try {
  AttachedFiles files;
  std::ifstream file(path, std::ios::binary);
  if (file.get() != 'P' || file.get() != 'K')
    return files;
  pt2::Archive archive(path);
  for (const char *name : kAttachedNames)
    if (std::string entry = joinText("extra/raddle/", name);
        llvm::is_contained(archive.list(entry), entry))
      files[name] = archive.read(entry);
  return files;
} catch (const graph::BuildError &error) {
  return Error(Code::Corrupt, error.what());
}

Result<AttachedFiles> readTokenizerFolder(const std::string &folder) {
  if (!llvm::sys::fs::is_directory(folder))
    return Error(Code::InvalidArgument,
                 "it is not a folder; name one that holds a tokenizer.json");
  AttachedFiles files;
  for (const char *name : kAttachedNames) {
    std::string path = joinText(folder, "/", name);
    uint64_t sizeBytes = 0;
    if (!llvm::sys::fs::is_regular_file(path) ||
        llvm::sys::fs::file_size(path, sizeBytes))
      continue;
    RADDLE_TRY(
        format::checkTextSize(name, sizeBytes, format::kMaxDocumentBytes));
    auto buffer = llvm::MemoryBuffer::getFile(path);
    if (!buffer)
      return Error(Code::Io, "cannot read ", name, ": ",
                   buffer.getError().message());
    files[name] = (*buffer)->getBuffer();
  }
  if (!files.contains("tokenizer.json"))
    return Error(Code::InvalidArgument,
                 "it has no tokenizer.json; write one with "
                 "AutoTokenizer.from_pretrained(MODEL).save_pretrained(DIR)");
  return files;
}

} // namespace raddle::frontend
