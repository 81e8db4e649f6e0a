// Keeps the table of a model's state in an attribute of its module.

#include "dialects/graph/Training.h"

#include "mlir/IR/Builders.h"

namespace raddle::graph {

constexpr StringLiteral kStateAttr = "graph.state";

bool isTraining(Operation *op) {
  Operation *module = isa<ModuleOp>(op) ? op : op->getParentOfType<ModuleOp>();
  return module && module->hasAttr(kStateAttr);
}

SmallVector<StateTensor> getStateTensors(ModuleOp module) {
  SmallVector<StateTensor> tensors;
  auto table = module->getAttrOfType<ArrayAttr>(kStateAttr);
  if (!table)
    return tensors;
  for (auto entry : table.getAsRange<DictionaryAttr>()) {
    StateTensor &tensor = tensors.emplace_back();
    llvm::append_range(
        tensor.names, entry.getAs<ArrayAttr>("names").getAsRange<StringAttr>());
    tensor.type = cast<TensorType>(entry.getAs<TypeAttr>("type").getValue());
    tensor.file = entry.getAs<StringAttr>("file");
    tensor.offsetBytes = entry.getAs<IntegerAttr>("offsetBytes").getInt();
    llvm::append_range(tensor.strides,
                       entry.getAs<DenseI64ArrayAttr>("strides").asArrayRef());
    tensor.trains = entry.contains("trains");
  }
  return tensors;
}

void setStateTensors(ModuleOp module, ArrayRef<StateTensor> tensors) {
  mlir::Builder b(module);
  SmallVector<Attribute> table;
  for (const StateTensor &tensor : tensors) {
    NamedAttrList entry;
    entry.set("names",
              b.getArrayAttr(llvm::to_vector_of<Attribute>(tensor.names)));
    entry.set("type", TypeAttr::get(tensor.type));
    entry.set("file", tensor.file);
    entry.set("offsetBytes", b.getI64IntegerAttr(tensor.offsetBytes));
    entry.set("strides", b.getDenseI64ArrayAttr(tensor.strides));
    if (tensor.trains)
      entry.set("trains", b.getUnitAttr());
    table.push_back(entry.getDictionary(b.getContext()));
  }
  module->setAttr(kStateAttr, b.getArrayAttr(table));
}

} // namespace raddle::graph
