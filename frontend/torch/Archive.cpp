// Reads a .pt2 archive with libzip, and recognises PyTorch's other zip files.

#include "frontend/torch/Archive.h"

#include "dialects/graph/Size.h"
#include "runtime/format/JsonLimits.h"

#include <array>
#include <cstring>
#include <zip.h>

namespace raddle::frontend::pt2 {
using namespace graph;

using OpenEntry = std::unique_ptr<zip_file_t, int (*)(zip_file_t *)>;

static BuildError damaged(const Twine &detail) {
  return BuildError("the archive is truncated or damaged (" + detail +
                    "); copy or export it again");
}

static OpenEntry openEntry(zip_t *handle, const std::string &name) {
  OpenEntry entry(zip_fopen(handle, name.c_str(), 0), zip_fclose);
  if (!entry)
    throw damaged(name + ": " + zip_strerror(handle));
  return entry;
}

Archive::Archive(StringRef path) : path(path), handle(nullptr, zip_discard) {
  file = std::fopen(this->path.c_str(), "rb");
  if (!file)
    throw BuildError(Twine("it cannot be read: ") + std::strerror(errno));
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t *source =
      zip_source_filep_create(file, 0, ZIP_LENGTH_TO_END, &error);
  if (source)
    handle.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!handle) {
    if (source)
      zip_source_free(source);
    else
      std::fclose(file);
    throw damaged(reason);
  }

  findRoot();
  if (!list("data/aotinductor/").empty() && list("models/").empty())
    throw BuildError("it is an AOTInductor package, which holds compiled code "
                     "and no graph; " +
                     kHowToExport);
  if (!list("byteorder").empty() && read("byteorder") != "little")
    throw BuildError("its weights are big-endian; export the model on a "
                     "little-endian machine");
}

void Archive::findRoot() {
  SmallVector<std::string> entries = list("");
  auto find = [&](StringRef suffix) -> std::optional<StringRef> {
    for (StringRef entry : entries)
      if (entry.consume_back(suffix) && (entry.empty() || entry.ends_with("/")))
        return entry;
    return std::nullopt;
  };
  if (std::optional<StringRef> folder = find("archive_format")) {
    root = *folder;
    return;
  }
  if (find("serialized_exported_program.json"))
    throw BuildError(
        "it was saved by an old PyTorch, which pickled the weights; "
        "export the model again with PyTorch 2.9 or newer");
  StringRef kind = "a zip file with no exported program in it";
  if (find("constants.pkl"))
    kind = "a TorchScript file";
  else if (find("data.pkl"))
    kind = "a torch.save file, such as a state dict, which holds no graph";
  throw BuildError("it is " + kind + "; " + kHowToExport);
}

SmallVector<std::string> Archive::list(StringRef prefix) const {
  SmallVector<std::string> entries;
  for (int64_t index = 0; index < zip_get_num_entries(handle.get(), 0);
       ++index) {
    StringRef name = zip_get_name(handle.get(), index, 0);
    if (name.consume_front(root) && name.starts_with(prefix))
      entries.push_back(name.str());
  }
  return entries;
}

static zip_stat_t statusOf(zip_t *handle, const std::string &name) {
  zip_stat_t status;
  if (zip_stat(handle, name.c_str(), 0, &status) != 0)
    throw damaged(name + " is missing");
  return status;
}

std::string Archive::read(StringRef entry) const {
  std::string name = root + entry.str();
  uint64_t sizeBytes = statusOf(handle.get(), name).size;
  if (Status fits =
          format::checkTextSize(entry, sizeBytes, format::kMaxDocumentBytes);
      !fits.ok())
    throw BuildError(fits.error().message());
  OpenEntry source = openEntry(handle.get(), name);
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (int64_t count = zip_fread(source.get(), chunk.data(), chunk.size())) {
    if (count < 0)
      throw damaged(entry + ": " + zip_file_strerror(source.get()));
    if (bytes.append(chunk.data(), count).size() > sizeBytes)
      throw damaged(entry + " is longer than it says");
  }
  return bytes;
}

Archive::Extent Archive::locate(StringRef entry) const {
  std::string name = root + entry.str();
  zip_stat_t status = statusOf(handle.get(), name);
  if (status.comp_method != ZIP_CM_STORE)
    throw BuildError("the weights in the archive are compressed, so it was "
                     "zipped again; use the file that torch.export.save wrote");
  // libzip follows the local header but does not say where that led, so watch
  // the file's position. A second byte shows that it did not read ahead.
  OpenEntry source = openEntry(handle.get(), name);
  Extent extent{0, static_cast<int64_t>(status.size)};
  for (int64_t index = 0; index < std::min<int64_t>(extent.sizeBytes, 2);
       ++index) {
    char byte = 0;
    bool wasRead = zip_fread(source.get(), &byte, 1) == 1;
    if (index == 0)
      extent.offsetBytes = ftello(file) - 1;
    if (!wasRead || ftello(file) != extent.offsetBytes + index + 1)
      throw damaged(entry + " cannot be located");
  }
  return extent;
}

} // namespace raddle::frontend::pt2
