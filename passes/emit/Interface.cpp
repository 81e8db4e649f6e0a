// Describes a plan's ports, symbols, guards and layout.

#include "passes/emit/Interface.h"

#include "dialects/dist/Mesh.h"
#include "dialects/graph/CacheOps.h"
#include "dialects/graph/ControlOps.h"
#include "dialects/graph/Generation.h"
#include "dialects/graph/Location.h"
#include "dialects/graph/Ops.h"
#include "dialects/graph/Training.h"
#include "passes/emit/ElementType.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::emit {

static void describePort(Type tensor, const NamedAttrList &attributes,
                         const Twine &fallback, SizeTable &sizes,
                         format::Port &port) {
  auto name = dyn_cast_if_present<StringAttr>(attributes.get(graph::kNameAttr));
  port.set_name(name ? name.str() : fallback.str());
  auto type = cast<graph::TensorType>(tensor);
  port.set_type(storedType(type.getElementType()));
  for (Size extent : type.getShape())
    port.add_shape(sizes.indexOf(extent));
  format::Port::Setting setting = format::Port::DATA;
  if (auto word =
          dyn_cast_if_present<StringAttr>(attributes.get(graph::kSettingAttr)))
    if (!format::Port::Setting_Parse(word.strref().upper(), &setting))
      throw graph::BuildError("there is no setting '" + word.strref() + "'");
  port.set_setting(setting);
}

static void describePorts(func::FuncOp main, SizeTable &sizes,
                          format::Manifest &manifest) {
  for (auto [i, input] : llvm::enumerate(main.getArgumentTypes()))
    describePort(input, main.getArgAttrDict(i), "input_" + Twine(i), sizes,
                 *manifest.add_inputs());
  for (auto [i, output] : llvm::enumerate(main.getResultTypes()))
    describePort(output, main.getResultAttrDict(i), "output_" + Twine(i), sizes,
                 *manifest.add_outputs());
}

/// Finds the first input dimension that is `scale * symbol + offset`.
static Status findInInputs(Size symbol, func::FuncOp main,
                           format::Symbol::FromInput &source) {
  for (auto [input, type] : llvm::enumerate(main.getArgumentTypes())) {
    for (auto [dim, extent] :
         llvm::enumerate(cast<graph::TensorType>(type).getShape())) {
      std::optional<graph::LinearForm> form = graph::linearIn(extent, symbol);
      if (!form || form->slope.asConstant().value_or(0) == 0 ||
          !form->offset.asConstant())
        continue;
      source.set_input(input);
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
  DenseSet<Size> bound;
  main->getParentOp()->walk(
      [&](graph::BindOp bind) { bound.insert(bind.getSymbol()); });
  for (Size symbol : symbols) {
    format::Symbol &entry = *manifest.add_symbols();
    entry.set_name(symbol.getName().str());
    std::optional<unsigned> position = dist::axisOfCoordinate(mesh, symbol);
    if (symbol == graph::cachePages(main.getContext()))
      entry.set_is_cache_pages(true);
    else if (bound.contains(symbol))
      entry.set_is_bound(true);
    else if (!position)
      RADDLE_TRY(findInInputs(symbol, main, *entry.mutable_from_input()));
    else if (StringAttr axis = mesh.getAxes()[*position];
             axis == dist::kMicrobatchAxis)
      entry.set_is_microbatch(true);
    else
      entry.set_mesh_axis(storedAxis(mesh, axis));
  }
  return {};
}

static void describeGuards(ModuleOp program, SizeTable &sizes,
                           format::Manifest &manifest) {
  DenseSet<Size> guarded;
  program.walk([&](graph::RequireOp require) {
    if (!guarded.insert(require.getNonNegative()).second)
      return;
    format::Guard &guard = *manifest.add_guards();
    guard.set_non_negative(sizes.indexOf(require.getNonNegative()));
    guard.set_message(require.getMessage().str());
    guard.set_location(graph::describeLocation(require.getLoc()));
  });
}

static void describeLayout(ModuleOp program, format::Manifest &manifest) {
  if (dist::MeshAttr mesh = dist::getMesh(program)) {
    for (auto [name, extent] : llvm::zip(mesh.getAxes(), mesh.getExtents())) {
      if (name == dist::kMicrobatchAxis) {
        manifest.set_microbatches(extent);
        continue;
      }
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

static void describeGeneration(func::FuncOp main, format::Manifest &manifest) {
  auto limits = graph::getGeneration(main->getParentOfType<ModuleOp>());
  if (!limits)
    return;
  auto logits = cast<graph::TensorType>(main.getResultTypes().front());
  format::Generation &generation = *manifest.mutable_generation();
  generation.set_page_tokens(graph::kPageSlots);
  generation.set_vocabulary(*logits.getDim(-1).asConstant());
  generation.set_max_positions(limits->maxPositions);
  generation.set_window(limits->window);
}

uint32_t storedAxis(dist::MeshAttr mesh, StringRef axis) {
  return llvm::find(mesh.getAxes(), axis) - mesh.getAxes().begin() -
         (mesh.getExtent(dist::kMicrobatchAxis) != 0 ? 1 : 0);
}

Status describeInterface(func::FuncOp main, ArrayRef<Size> symbols,
                         SizeTable &sizes, format::Manifest &manifest) {
  describePorts(main, sizes, manifest);
  auto program = main->getParentOfType<ModuleOp>();
  describeGuards(program, sizes, manifest);
  describeLayout(program, manifest);
  describeGeneration(main, manifest);
  return describeSymbols(main, symbols, manifest);
}

} // namespace raddle::emit
