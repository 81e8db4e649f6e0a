// The dist dialect and its mesh.

#ifndef RADDLE_DIST_BASE
#define RADDLE_DIST_BASE

include "dialects/graph/Base.td"

def Dist_Dialect : Dialect {
  let name = "dist";
  let cppNamespace = "::raddle::dist";
  let summary = "Changes to how a tensor is laid out over a mesh of devices";
  let description = [{
    The module's `dist.mesh` names the axes that tensor types may mention. Every
    operation here keeps the global value of its operand, and changes its layout
    along one axis.
  }];
  let dependentDialects = ["::raddle::graph::GraphDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def Dist_MeshAttr : AttrDef<Dist_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "Devices on a grid with named axes";
  let description = [{
    Ranks number `#dist.mesh<dp = 2, tp = 4>` in row-major order. The axis `mb`
    counts microbatches: it runs in time, and has no devices. In
    `dp = 6 (4 of 5, 2 of 2)`, four ranks each take 5 rows of the batch for
    every 2 that each of the last two takes.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$axes,
                        ArrayRefParameter<"int64_t">:$extents,
                        ArrayRefParameter<"BatchShare">:$shares);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The ranks along `axis`, or 0 if there is no such axis.
    int64_t getExtent(::llvm::StringRef axis) const;
    int64_t getNumDevices() const;
    /// The axes that have devices, which is all but `mb`. There may be none.
    MeshAttr getDeviceMesh() const;
  }];
}

#endif // RADDLE_DIST_BASE
