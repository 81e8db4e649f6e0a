// Reads NumPy's files as tensors, and fits integers to the plan.

#include "tools/raddle/InputFile.h"

#include "runtime/data/Npy.h"
#include "runtime/data/zip/Zip.h"
#include "runtime/device/HostCpu.h"
#include "runtime/format/StridedTensor.h"
#include "runtime/job/Siblings.h"

#include <algorithm>

namespace raddle::cli {

using namespace format;
using runtime::IntegerType;
using runtime::ZipPlugin;

Status InputFile::addNpy(const std::string &name,
                         std::span<const std::byte> file) {
  RADDLE_ASSIGN(runtime::NpyTensor array, runtime::readNpyTensor(file));
  const Shape &shape = shapes.emplace_back(array.shape);
  if (array.isColumnMajor && !array.bytes.empty()) {
    Shape strides = denseStrides(Shape(shape.rbegin(), shape.rend()));
    std::ranges::reverse(strides);
    std::vector<std::byte> &rows = buffers.emplace_back(array.bytes.size());
    StridedTensor{array.type, shape, strides,
                  const_cast<std::byte *>(array.bytes.data())}
        .copyTo({array.type, shape, denseStrides(shape), rows.data()});
    array.bytes = rows;
  }
  tensors.push_back({names.emplace_back(name), array.type, shape, array.bytes});
  return {};
}

Status InputFile::addNpz(const std::string &path) {
  Result<const void *> zip =
      runtime::loadSiblingPlugin(ZipPlugin::kLibrary, ZipPlugin::kSymbol);
  if (!zip.ok())
    return zip.error().within("a .npz file needs Raddle's plug-ins");
  RADDLE_ASSIGN(auto members, static_cast<const ZipPlugin *>(*zip)->unpack(
                                  path, runtime::usableMemoryBytes()));
  for (auto &[name, bytes] : members) {
    if (!name.ends_with(".npy"))
      return Error(Code::InvalidArgument, "it holds '", name,
                   "', which is not a NumPy array; save the inputs with "
                   "numpy.savez or safetensors");
    name.resize(name.size() - std::string_view(".npy").size());
    if (Status added = addNpy(name, buffers.emplace_back(std::move(bytes)));
        !added.ok())
      return added.error().within("'", name, "'");
  }
  return {};
}

Result<InputFile> InputFile::open(const std::string &path,
                                  const std::vector<std::string> &inputNames) {
  InputFile file;
  RADDLE_ASSIGN(file.mapping, Mapping::ofFile(path));
  std::span<const std::byte> bytes = file.mapping.bytes();
  Status status;
  if (ZipPlugin::isZip(bytes)) {
    status = file.addNpz(path);
  } else if (!runtime::isNpy(bytes)) {
    RADDLE_ASSIGN(file.safetensors,
                  SafetensorsFile::open(std::move(file.mapping), path));
    file.tensors = file.safetensors->tensors();
  } else if (inputNames.size() == 1) {
    status = file.addNpy(inputNames.front(), bytes);
  } else {
    std::string keywords;
    for (const std::string &name : inputNames)
      keywords += joinText(", ", name, "=...");
    status = Error(Code::InvalidArgument,
                   "it holds one array with no name, but the plan takes ",
                   inputNames.size(),
                   " inputs; write them with numpy.savez(FILE", keywords, ")");
  }
  if (!status.ok())
    return status.error().within(path);
  return file;
}

Result<InputFile> InputFile::open(const std::string &path,
                                  const Manifest &plan) {
  std::vector<std::string> inputNames;
  for (const Port &port : plan.inputs())
    inputNames.push_back(port.name());
  RADDLE_ASSIGN(InputFile file, open(path, inputNames));
  for (const Port &port : plan.inputs()) {
    auto tensor =
        std::ranges::find(file.tensors, port.name(), &TensorView::name);
    if (tensor == file.tensors.end() || tensor->type == port.type())
      continue;
    std::optional<IntegerType> given = IntegerType::of(tensor->type);
    if (!given || !IntegerType::of(port.type()))
      continue;
    std::vector<std::byte> &converted = file.buffers.emplace_back(
        tensor->bytes.size() / given->widthBytes * widthBytes(port.type()));
    if (Status status = runtime::convertIntegers(tensor->bytes.data(), *given,
                                                 converted, port.type());
        !status.ok())
      return status.error().within(path, ": input '", port.name(), "'");
    tensor->type = port.type();
    tensor->bytes = converted;
  }
  return file;
}

} // namespace raddle::cli
