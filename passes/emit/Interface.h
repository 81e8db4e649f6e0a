// The part of a manifest that says how the plan is called.

#ifndef RADDLE_PASSES_EMIT_INTERFACE_H
#define RADDLE_PASSES_EMIT_INTERFACE_H

#include "dialects/dist/Mesh.h"
#include "passes/emit/SizeTable.h"
#include "runtime/format/Status.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::emit {

/// The position of `axis` in the manifest's mesh, which has no microbatches.
uint32_t storedAxis(dist::MeshAttr mesh, StringRef axis);

/// Adds the ports, the source of each symbol, the guards and the layout.
Status describeInterface(func::FuncOp main, ArrayRef<Size> symbols,
                         SizeTable &sizes, format::Manifest &manifest);

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_INTERFACE_H
