// Walks the Protobuf wire format, and steps over the elements of tensors.

#include "frontend/onnx/Payloads.h"

#include "llvm/Support/LEB128.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

using google::protobuf::internal::WireFormatLite;
using llvm::SmallVector;
using llvm::StringRef;
using onnx::TensorProto;

namespace raddle::frontend {
namespace {

enum class Message { Model, Function, Graph, Node, Attribute, Tensor };

struct Nesting {
  Message parent;
  int field;
  Message child;
};

/// The paths from a model to its tensors.
constexpr Nesting kNestings[] = {
    {Message::Model, onnx::ModelProto::kGraphFieldNumber, Message::Graph},
    {Message::Model, onnx::ModelProto::kFunctionsFieldNumber,
     Message::Function},
    {Message::Function, onnx::FunctionProto::kNodeFieldNumber, Message::Node},
    {Message::Graph, onnx::GraphProto::kNodeFieldNumber, Message::Node},
    {Message::Graph, onnx::GraphProto::kInitializerFieldNumber,
     Message::Tensor},
    {Message::Node, onnx::NodeProto::kAttributeFieldNumber, Message::Attribute},
    {Message::Attribute, onnx::AttributeProto::kTFieldNumber, Message::Tensor},
    {Message::Attribute, onnx::AttributeProto::kGFieldNumber, Message::Graph},
};

constexpr int kMaxDepth = 100; // As Protobuf's parser.
/// ONNX's version converter reads shapes and axes, which are no longer.
constexpr size_t kMaxInlineIntegerBytes = 256;

struct Field {
  int number;
  StringRef encoded;
  /// Of a length-delimited field.
  std::optional<StringRef> content;
};

struct Stripper {
  const char *fileStart;
  StringRef fileName;

  bool copy(Message kind, StringRef bytes, int depth, std::string &out) const;
  bool copyTensor(llvm::ArrayRef<Field> fields, std::string &out) const;
};

} // namespace

static bool splitFields(StringRef bytes, SmallVector<Field> &fields) {
  google::protobuf::io::CodedInputStream stream(bytes.bytes_begin(),
                                                bytes.size());
  for (size_t start = 0; start < bytes.size();
       start = stream.CurrentPosition()) {
    uint32_t tag = stream.ReadTag();
    Field field{WireFormatLite::GetTagFieldNumber(tag)};
    if (WireFormatLite::GetTagWireType(tag) ==
        WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length))
        return false;
      field.content = bytes.substr(stream.CurrentPosition(), length);
      if (!stream.Skip(length))
        return false;
    } else if (!WireFormatLite::SkipField(&stream, tag)) {
      return false;
    }
    field.encoded = bytes.slice(start, stream.CurrentPosition());
    fields.push_back(field);
  }
  return true;
}

static bool isFloat(int32_t dataType) {
  return dataType == TensorProto::FLOAT || dataType == TensorProto::DOUBLE ||
         dataType == TensorProto::FLOAT16 || dataType == TensorProto::BFLOAT16;
}

/// Packed floats and doubles have the same bytes as raw data.
static bool holdsElements(const Field &field) {
  return field.number == TensorProto::kRawDataFieldNumber ||
         field.number == TensorProto::kFloatDataFieldNumber ||
         field.number == TensorProto::kDoubleDataFieldNumber;
}

bool Stripper::copyTensor(llvm::ArrayRef<Field> fields,
                          std::string &out) const {
  const Field *payload = llvm::find_if(fields, holdsElements);
  if (llvm::count_if(fields, holdsElements) != 1 || !payload->content)
    payload = nullptr;
  for (const Field &field : fields)
    if (&field != payload)
      out += field.encoded;
  if (!payload)
    return true;

  TensorProto tensor;
  if (!tensor.ParseFromString(out))
    return false;
  // A vector of one float may be a bias that trains.
  bool isScalar =
      tensor.dims().empty() ||
      (!isFloat(tensor.data_type()) &&
       llvm::all_of(tensor.dims(), [](int64_t n) { return n == 1; }));
  bool isRaw = payload->number == TensorProto::kRawDataFieldNumber;
  bool isSmall = payload->content->size() <= kMaxInlineIntegerBytes;
  if (isScalar || tensor.data_location() == TensorProto::EXTERNAL ||
      (!isFloat(tensor.data_type()) && (isSmall || !isRaw))) {
    out += payload->encoded;
    return true;
  }

  tensor.set_data_location(TensorProto::EXTERNAL);
  tensor.clear_external_data();
  auto addEntry = [&](const char *key, const std::string &value) {
    onnx::StringStringEntryProto *entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  };
  addEntry("location", fileName.str());
  addEntry("offset", std::to_string(payload->content->data() - fileStart));
  addEntry("length", std::to_string(payload->content->size()));
  return tensor.SerializeToString(&out);
}

bool Stripper::copy(Message kind, StringRef bytes, int depth,
                    std::string &out) const {
  SmallVector<Field> fields;
  if (depth > kMaxDepth || !splitFields(bytes, fields))
    return false;
  if (kind == Message::Tensor)
    return copyTensor(fields, out);

  for (const Field &field : fields) {
    const Nesting *nesting = llvm::find_if(kNestings, [&](const Nesting &n) {
      return n.parent == kind && n.field == field.number;
    });
    if (nesting == std::end(kNestings) || !field.content) {
      out += field.encoded;
      continue;
    }
    std::string child;
    if (!copy(nesting->child, *field.content, depth + 1, child))
      return false;
    llvm::raw_string_ostream stream(out);
    llvm::encodeULEB128(
        WireFormatLite::MakeTag(field.number,
                                WireFormatLite::WIRETYPE_LENGTH_DELIMITED),
        stream);
    llvm::encodeULEB128(child.size(), stream);
    stream << child;
  }
  return true;
}

std::optional<std::string> stripPayloads(StringRef bytes, StringRef fileName) {
  std::string stripped;
  // Protobuf cannot describe a message of 2 GiB.
  if (bytes.size() > INT32_MAX || !Stripper{bytes.data(), fileName}.copy(
                                      Message::Model, bytes, 0, stripped))
    return std::nullopt;
  return stripped;
}

} // namespace raddle::frontend
