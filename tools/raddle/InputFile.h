// The tensors that `--input` names: a safetensors, .npz or .npy file.

#ifndef RADDLE_TOOLS_RADDLE_INPUTFILE_H
#define RADDLE_TOOLS_RADDLE_INPUTFILE_H

#include "runtime/format/Safetensors.h"

#include <deque>

namespace raddle::cli {

class InputFile {
public:
  /// The file's contents say which kind it is. A .npy file's one array has no
  /// name, so it needs `inputNames` to hold exactly one. Errors name the file.
  static Result<InputFile> open(const std::string &path,
                                const std::vector<std::string> &inputNames);
  /// The same for a plan's inputs. Integers of another width are converted,
  /// where each value fits.
  static Result<InputFile> open(const std::string &path,
                                const format::Manifest &plan);

  /// They last as long as this object, and survive its moves.
  std::vector<format::TensorView> tensors;

private:
  Status addNpy(const std::string &name, std::span<const std::byte> file);
  Status addNpz(const std::string &path);

  // What `tensors` point into.
  std::optional<format::SafetensorsFile> safetensors;
  format::Mapping mapping;
  std::deque<std::string> names;
  std::deque<format::Shape> shapes;
  std::deque<std::vector<std::byte>> buffers;
};

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_INPUTFILE_H
