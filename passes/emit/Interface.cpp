// Describes a plan's ports, symbols, guards and layout.

#include "passes/emit/Interface.h"

#include "dialects/dist/Mesh.h"
#include "dialects/graph/Location.h"
#include "dialects/graph/Ops.h"
#include "passes/emit/ElementType.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

static void describePort(Value tensor, StringAttr name, const Twine &fallback,
                         SizeTable &sizes, format::Port &port) {
  port.set_name(name ? name.str() : fallback.str());
  port.set_type(storedTypeOf(tensor));
  for (Size extent : graph::shapeOf(tensor))
    port.add_shape(sizes.indexOf(extent));
}

static void describePorts(func::FuncOp main, SizeTable &sizes,
                          format::Manifest &manifest) {
  for (auto [i, input] : llvm::enumerate(main.getArguments()))
    describePort(input, main.getArgAttrOfType<StringAttr>(i, graph::kNameAttr),
                 "input_" + Twine(i), sizes, *manifest.add_inputs());
  for (auto [i, output] :
       llvm::enumerate(main.front().getTerminator()->getOperands()))
    describePort(output,
                 main.getResultAttrOfType<StringAttr>(i, graph::kNameAttr),
                 "output_" + Twine(i), sizes, *manifest.add_outputs());
}

/// Finds the first input dimension that is `scale * symbol + offset`.
static Status findInInputs(Size symbol, func::FuncOp main,
                           format::Symbol::FromInput &source) {
  for (BlockArgument input : main.getArguments()) {
    for (auto [dim, extent] : llvm::enumerate(graph::shapeOf(input))) {
      std::optional<graph::LinearForm> form = graph::linearIn(extent, symbol);
      if (!form || form->slope.asConstant().value_or(0) == 0 ||
          !form->offset.asConstant())
        continue;
      source.set_input(input.getArgNumber());
      source.set_dim(dim);
      source.set_scale(*form->slope.asConstant());
      source.set_offset(*form->offset.asConstant());
      return {};
    }
  }
  return Error(Code::Unsupported, "the size '", symbol.str(),
               "' cannot be read from the shape of any input; fix the inputs' "
               "shapes with --shape");
}

static Status describeSymbols(func::FuncOp main, ArrayRef<Size> symbols,
                              format::Manifest &manifest) {
  dist::MeshAttr mesh = dist::getMesh(main);
  for (Size symbol : symbols) {
    format::Symbol &entry = *manifest.add_symbols();
    entry.set_name(symbol.getName().str());
    if (std::optional<unsigned> axis = dist::axisOfCoordinate(mesh, symbol))
      entry.set_mesh_axis(*axis);
    else
      RADDLE_TRY(findInInputs(symbol, main, *entry.mutable_from_input()));
  }
  return {};
}

static void describeGuards(func::FuncOp main, SizeTable &sizes,
                           format::Manifest &manifest) {
  DenseSet<Size> guarded;
  for (auto require : main.getOps<graph::RequireOp>()) {
    if (!guarded.insert(require.getNonNegative()).second)
      continue;
    format::Guard &guard = *manifest.add_guards();
    guard.set_non_negative(sizes.indexOf(require.getNonNegative()));
    guard.set_message(require.getMessage().str());
    guard.set_location(graph::describeLocation(require.getLoc()));
  }
}

static void describeLayout(ModuleOp program, format::Manifest &manifest) {
  if (dist::MeshAttr mesh = dist::getMesh(program)) {
    for (auto [name, extent] : llvm::zip(mesh.getAxes(), mesh.getExtents())) {
      format::MeshAxis &axis = *manifest.add_mesh();
      axis.set_name(name.str());
      axis.set_extent(extent);
    }
  }
  auto settings = program->getAttrOfType<DictionaryAttr>(dist::kParallelAttr);
  if (!settings)
    return;
  for (NamedAttribute chosen : settings) {
    format::ParallelSetting &setting = *manifest.add_parallel();
    setting.set_key(chosen.getName().str());
    if (auto number = dyn_cast<IntegerAttr>(chosen.getValue()))
      setting.set_value(std::to_string(number.getInt()));
    else
      setting.set_value(cast<StringAttr>(chosen.getValue()).str());
  }
}

Status describeInterface(func::FuncOp main, ArrayRef<Size> symbols,
                         SizeTable &sizes, format::Manifest &manifest) {
  describePorts(main, sizes, manifest);
  describeGuards(main, sizes, manifest);
  describeLayout(main->getParentOfType<ModuleOp>(), manifest);
  return describeSymbols(main, symbols, manifest);
}

} // namespace raddle::emit
