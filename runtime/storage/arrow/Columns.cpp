// Turns a column of Parquet or Arrow, of numbers or nested lists of them, into
// dense rows.

#include "runtime/storage/arrow/Exports.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/api.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

namespace raddle::storage {
namespace {
using arrow::Type;

class Input final : public arrow::io::RandomAccessFile {
public:
  explicit Input(const Reader &file) : file(file) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position; }
  arrow::Result<int64_t> GetSize() override {
    return int64_t(file.sizeBytes());
  }
  arrow::Status Seek(int64_t offset) override {
    position = offset;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Read(int64_t count, void *target) override {
    count = available(count);
    if (Status status = file.read(
            position, {static_cast<std::byte *>(target), size_t(count)});
        !status.ok())
      return arrow::Status::IOError((failure = status).error().message());
    position += count;
    return count;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateBuffer(available(count)));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

  /// The store's own error, which is no fault of the file.
  Status failure;

private:
  int64_t available(int64_t count) const {
    return std::max<int64_t>(
        std::min(count, int64_t(file.sizeBytes()) - position), 0);
  }

  const Reader &file;
  int64_t position = 0;
};

/// Parquet, an Arrow file, or an Arrow stream, which is such a file with no
/// magic word and no footer.
class Source {
public:
  arrow::Status open(std::shared_ptr<Input> given) {
    input = std::move(given);
    ARROW_ASSIGN_OR_RAISE(auto magic, input->Read(8));
    if (magic->ToString().starts_with("PAR")) {
      parquet::ArrowReaderProperties properties;
      properties.set_pre_buffer(false);
      parquet::arrow::FileReaderBuilder builder;
      ARROW_RETURN_NOT_OK(builder.Open(input));
      ARROW_RETURN_NOT_OK(builder.properties(properties)->Build(&parquet));
      return parquet->GetSchema(&schema);
    }
    ARROW_RETURN_NOT_OK(
        input->Seek(magic->ToString().starts_with("ARROW1") ? 8 : 0));
    ARROW_ASSIGN_OR_RAISE(schema,
                          arrow::ipc::ReadSchema(input.get(), &dictionaries));
    return arrow::Status::OK();
  }

  arrow::Result<std::vector<RowGroup>> listGroups() {
    std::vector<RowGroup> groups;
    for (int index = 0; parquet && index < parquet->num_row_groups(); ++index)
      groups.push_back({uint64_t(parquet->parquet_reader()
                                     ->metadata()
                                     ->RowGroup(index)
                                     ->num_rows()),
                        uint64_t(index)});
    while (!parquet) {
      ARROW_ASSIGN_OR_RAISE(int64_t place, input->Tell());
      ARROW_ASSIGN_OR_RAISE(auto message, arrow::ipc::ReadMessage(input.get()));
      ARROW_ASSIGN_OR_RAISE(int64_t after, input->Tell());
      if (!message && after - place < 4)
        return arrow::Status::Invalid("it has no end, so it is truncated");
      if (!message)
        break;
      if (message->type() != arrow::ipc::MessageType::RECORD_BATCH)
        continue;
      ARROW_ASSIGN_OR_RAISE(auto batch, readBatch(*message, firstPlainField()));
      groups.push_back({uint64_t(batch->num_rows()), uint64_t(place)});
    }
    return groups;
  }

  arrow::Result<arrow::ArrayVector> read(const RowGroup &group, int field) {
    if (parquet) {
      std::vector<int> leaves;
      addLeaves(parquet->manifest().schema_fields[field], leaves);
      ARROW_ASSIGN_OR_RAISE(auto table,
                            parquet->ReadRowGroup(int(group.place), leaves));
      return table->column(0)->chunks();
    }
    ARROW_RETURN_NOT_OK(input->Seek(int64_t(group.place)));
    ARROW_ASSIGN_OR_RAISE(auto message, arrow::ipc::ReadMessage(input.get()));
    if (!message)
      return arrow::Status::Invalid("a record batch is missing");
    ARROW_ASSIGN_OR_RAISE(auto batch, readBatch(*message, field));
    ARROW_RETURN_NOT_OK(batch->ValidateFull());
    return batch->columns();
  }

  std::shared_ptr<arrow::Schema> schema;

private:
  int firstPlainField() const {
    int field = 0;
    while (field + 1 < schema->num_fields() &&
           schema->field(field)->type()->id() == Type::DICTIONARY)
      ++field;
    return field;
  }

  arrow::Result<std::shared_ptr<arrow::RecordBatch>>
  readBatch(const arrow::ipc::Message &message, int field) {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.included_fields = {field};
    options.use_threads = false;
    return arrow::ipc::ReadRecordBatch(message, schema, &dictionaries, options);
  }

  static void addLeaves(const parquet::arrow::SchemaField &field,
                        std::vector<int> &leaves) {
    if (field.is_leaf())
      leaves.push_back(field.column_index);
    for (const parquet::arrow::SchemaField &child : field.children)
      addLeaves(child, leaves);
  }

  std::shared_ptr<Input> input;
  std::unique_ptr<parquet::arrow::FileReader> parquet;
  arrow::ipc::DictionaryMemo dictionaries;
};

class Flattener {
public:
  explicit Flattener(const ColumnRequest &request)
      : shape(request.shape.value_or(std::vector<int64_t>())) {}

  /// Appends `count` items of `array`, which is `depth` lists deep in a row.
  Status add(const arrow::Array &array, int64_t first, int64_t count,
             size_t depth) {
    for (int64_t index = first;
         array.null_count() != 0 && index < first + count; ++index)
      if (array.IsNull(index))
        return Error(Code::InvalidArgument,
                     depth == 0 ? "is null" : "has a null in it",
                     "; fill it in, or drop the row");
    switch (array.type_id()) {
    case Type::EXTENSION:
      return add(*static_cast<const arrow::ExtensionArray &>(array).storage(),
                 first, count, depth);
    case Type::LIST:
      return addLists<arrow::ListArray>(array, first, count, depth);
    case Type::LARGE_LIST:
      return addLists<arrow::LargeListArray>(array, first, count, depth);
    case Type::FIXED_SIZE_LIST:
      return addLists<arrow::FixedSizeListArray>(array, first, count, depth);
    default:
      return addNumbers(array, first, count, depth);
    }
  }

  DenseRows finish() && {
    rows.type.rank = shape.size();
    std::ranges::copy(shape, rows.type.shape);
    return std::move(rows);
  }

private:
  template <typename Lists>
  Status addLists(const arrow::Array &array, int64_t first, int64_t count,
                  size_t depth) {
    const auto &lists = static_cast<const Lists &>(array);
    for (int64_t index = first; index < first + count; ++index) {
      int64_t length = lists.value_length(index);
      if (depth == RowType::kMaxRank || length == 0)
        return Error(Code::InvalidArgument,
                     length == 0 ? "is empty" : "is nested too deeply");
      if (depth == shape.size())
        shape.push_back(length);
      if (length != shape[depth])
        return Error(Code::InvalidArgument, "has ", length, " items, not ",
                     shape[depth], "; pad or cut every row to one length");
      RADDLE_TRY(
          add(*lists.values(), lists.value_offset(index), length, depth + 1));
    }
    return {};
  }

  Status addNumbers(const arrow::Array &array, int64_t first, int64_t count,
                    size_t depth) {
    Type::type id = array.type_id();
    if (!arrow::is_integer(id) && !arrow::is_floating(id) && id != Type::BOOL)
      return Error(Code::InvalidArgument, "holds ", array.type()->ToString(),
                   ", not numbers; tokenize or convert it first");
    if (depth != shape.size())
      return Error(Code::InvalidArgument, "has ", depth, " dimension(s), not ",
                   shape.size());
    rows.type.kind = arrow::is_floating(id)         ? RowType::Kind::Float
                     : arrow::is_signed_integer(id) ? RowType::Kind::Signed
                                                    : RowType::Kind::Unsigned;
    int width = rows.type.widthBytes = std::max(array.type()->byte_width(), 1);
    if (id == Type::BOOL) {
      for (int64_t index = first; index < first + count; ++index)
        rows.bytes.push_back(std::byte(
            static_cast<const arrow::BooleanArray &>(array).Value(index)));
      return {};
    }
    const auto *start =
        array.data()->GetValues<std::byte>(1, (array.offset() + first) * width);
    rows.bytes.insert(rows.bytes.end(), start, start + count * width);
    return {};
  }

  std::vector<int64_t> shape;
  DenseRows rows;
};

/// Opens the file for `use`, and turns Arrow's failures into ours.
template <typename T>
Result<T>
withSource(const Reader &file,
           const std::function<arrow::Result<Result<T>>(Source &)> &use) {
  auto input = std::make_shared<Input>(file);
  std::string cause;
  try {
    Source source;
    arrow::Status status = source.open(input);
    arrow::Result<Result<T>> result = status.ok() ? use(source) : status;
    if (result.ok())
      return *std::move(result);
    cause = result.status().message();
  } catch (const std::exception &error) {
    cause = error.what();
  }
  RADDLE_TRY(input->failure);
  return Error(Code::Corrupt, "it is not a whole Parquet or Arrow file (",
               cause, ")");
}
} // namespace

Result<std::vector<RowGroup>> listRowGroups(const Reader &file) {
  using Groups = std::vector<RowGroup>;
  return withSource<Groups>(
      file, [](Source &source) -> arrow::Result<Result<Groups>> {
        ARROW_ASSIGN_OR_RAISE(Groups groups, source.listGroups());
        return Result<Groups>(std::move(groups));
      });
}

static Result<DenseRows> flatten(const arrow::ArrayVector &chunks,
                                 const ColumnRequest &request) {
  Flattener rows(request);
  uint64_t row = request.firstRow;
  for (const std::shared_ptr<arrow::Array> &chunk : chunks)
    for (int64_t index = 0; index < chunk->length(); ++index, ++row)
      if (Status status = rows.add(*chunk, index, 1, 0); !status.ok())
        return Error(status.error().code(), "row ", row, " of '", request.name,
                     "' ", status.error().message());
  if (row - request.firstRow != request.group.rows)
    return Error(Code::Corrupt, "a group of '", request.name,
                 "' does not have the rows that it states");
  return std::move(rows).finish();
}

Result<DenseRows> readColumn(const Reader &file, const ColumnRequest &request) {
  return withSource<DenseRows>(
      file, [&](Source &source) -> arrow::Result<Result<DenseRows>> {
        std::vector<int> fields =
            source.schema->GetAllFieldIndices(request.name);
        if (fields.size() != 1) {
          std::string names;
          for (const std::string &name : source.schema->field_names())
            names += joinText(names.empty() ? "'" : ", '", name, "'");
          return Result<DenseRows>(
              Error(Code::InvalidArgument, "the column '", request.name,
                    "' is ", fields.empty() ? "missing" : "there twice",
                    "; the file has ", names));
        }
        ARROW_ASSIGN_OR_RAISE(arrow::ArrayVector chunks,
                              source.read(request.group, fields[0]));
        return flatten(chunks, request);
      });
}

} // namespace raddle::storage
