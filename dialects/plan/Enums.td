// The plan dialect's enumerations.

#ifndef RADDLE_PLAN_ENUMS
#define RADDLE_PLAN_ENUMS

include "mlir/IR/EnumAttr.td"

def Plan_CollectiveKind : I32EnumAttr<"CollectiveKind", "collective", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">]> {
  let cppNamespace = "::raddle::plan";
}

#endif // RADDLE_PLAN_ENUMS
