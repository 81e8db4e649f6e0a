// The parsers of the front ends.

#include "test/fuzz/Target.h"

#include "dialects/graph/Ops.h"
#include "frontend/Import.h"
#include "frontend/torch/Expression.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <zip.h>

namespace raddle::fuzz {

/// Any exception is a refusal, as it is for `raddle translate`.
static void withContext(function_ref<void(MLIRContext &)> body) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, graph::GraphDialect>();
  context.getDiagEngine().registerHandler([](Diagnostic &) {});
  try {
    body(context);
  } catch (const std::exception &) {
    return;
  }
}

static void importFile(const std::string &path) {
  withContext(
      [&](MLIRContext &context) { frontend::importModel(path, &context, {}); });
}

static void readOnnx(const std::string &input) { importFile(fileWith(input)); }

/// The input is the archive's members, each a line with its name and then its
/// bytes. Changes to the zip file itself would only test libzip.
static void readPt2(const std::string &input) {
  std::string path = fileWith("");
  zip_t *archive = zip_open(path.c_str(), ZIP_TRUNCATE, nullptr);
  for (StringRef member : llvm::split(input, "\n--member--\n")) {
    auto [name, bytes] = member.split('\n');
    zip_source_t *source =
        zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    zip_int64_t index = zip_file_add(archive, name.str().c_str(), source, 0);
    if (index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0)
    return zip_discard(archive);
  importFile(path);
}

static void readExpression(const std::string &input) {
  withContext([&](MLIRContext &context) {
    frontend::ImportOptions options;
    frontend::ModelBuilder b(&context, options);
    auto symbol = [&](StringRef name) { return b.symbol(name, 4); };
    auto ofInput = [&](ArrayRef<StringRef>, StringRef property, int64_t) {
      return symbol(property);
    };
    frontend::pt2::evaluateExpression(b, input, {symbol, ofInput});
  });
}

std::map<std::string, Target> listTargets() {
  return {{"expression", readExpression}, {"onnx", readOnnx}, {"pt2", readPt2}};
}

} // namespace raddle::fuzz
