// The inputs and outputs by which the runtime steers and watches training.

#include "passes/train/Settings.h"

#include "dialects/graph/Training.h"

namespace raddle::train {

static DictionaryAttr describe(mlir::Builder b, StringRef name) {
  return b.getDictionaryAttr(
      {b.getNamedAttr(graph::kNameAttr, b.getStringAttr("$" + name)),
       b.getNamedAttr(graph::kSettingAttr, b.getStringAttr(name))});
}

Value setting(graph::Builder &b, StringRef name, ArrayRef<Size> shape) {
  Block &body = *b.getInsertionBlock();
  auto module = body.getParentOp()->getParentOfType<ModuleOp>();
  auto main = module.lookupSymbol<func::FuncOp>("main");
  unsigned count = main.getNumArguments();
  for (unsigned position = 0; position < count; ++position)
    if (main.getArgAttr(position, graph::kSettingAttr) == b.getStringAttr(name))
      return body.getArgument(position);

  auto type = graph::TensorType::get(shape, b.getF64Type());
  for (auto function : module.getOps<func::FuncOp>())
    (void)function.insertArgument(
        count, type, function == main ? describe(b, name) : nullptr,
        b.getLoc());
  return body.getArgument(count);
}

void declareOutputs(ModuleOp module, ArrayRef<StringRef> names,
                    TypeRange types) {
  mlir::Builder b(module);
  auto main = module.lookupSymbol<func::FuncOp>("main");
  main.setType(b.getFunctionType(main.getArgumentTypes(), types));
  main.setAllResultAttrs(llvm::map_to_vector(
      names, [&](StringRef name) { return describe(b, name); }));
}

} // namespace raddle::train
