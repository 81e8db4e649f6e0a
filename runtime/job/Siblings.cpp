// Looks in this code's own folder, and then in the bin or lib beside it.

#include "runtime/job/Siblings.h"

#include <dlfcn.h>
#include <filesystem>
#include <link.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle::runtime {

/// The library that holds this code, or else the running program.
static fs::path findOwnFile() {
  Dl_info symbol = {};
  link_map *object = nullptr;
  dladdr1(reinterpret_cast<void *>(&findOwnFile), &symbol,
          reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
  std::error_code ignored;
  return fs::canonical(
      object && *object->l_name ? object->l_name : "/proc/self/exe", ignored);
}

/// Found on loading, since the library's path may be relative to a working
/// directory that later changes.
static const fs::path kOwnFolder = findOwnFile().parent_path();

static Result<std::string> findSibling(const char *kind,
                                       const std::string &name,
                                       const char *usualFolder, int mode) {
  for (const fs::path &folder :
       {kOwnFolder, kOwnFolder.parent_path() / usualFolder})
    if (std::string path = folder / name; access(path.c_str(), mode) == 0)
      return path;
  return Error(Code::Unsupported, "cannot find the ", kind, " ", name,
               "; install it in ", kOwnFolder.string());
}

Result<std::string> findSiblingProgram(const std::string &name) {
  return findSibling("program", name, "bin", X_OK);
}

Result<std::string> findSiblingLibrary(const std::string &name) {
  return findSibling("library", name, "lib", R_OK);
}

Result<const void *> loadSiblingPlugin(const char *name, const char *symbol) {
  RADDLE_ASSIGN(std::string path, findSiblingLibrary(name));
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return Error(Code::Unsupported, "cannot load ", path, " (", dlerror(), ")");
  const void *table = dlsym(handle, symbol);
  if (!table || std::string_view(*static_cast<const char *const *>(table)) !=
                    RADDLE_VERSION)
    return Error(Code::Unsupported, path, " is not from Raddle ",
                 RADDLE_VERSION, "; install the two together");
  return table;
}

} // namespace raddle::runtime
