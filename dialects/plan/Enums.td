// The plan dialect's enumerations.

#ifndef RADDLE_PLAN_ENUMS
#define RADDLE_PLAN_ENUMS

include "mlir/IR/EnumAttr.td"

def Plan_CollectiveKind : I32EnumAttr<"CollectiveKind", "collective", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">,
    I32EnumAttrCase<"AllToAll", 3, "all_to_all">]> {
  let cppNamespace = "::raddle::plan";
}

def Plan_VariableKind : I32EnumAttr<"VariableKind", "kind of variable", [
    I32EnumAttrCase<"Temporary", 0, "temporary">,
    I32EnumAttrCase<"Tensor", 1, "tensor">,
    I32EnumAttrCase<"FirstMoment", 2, "first_moment">,
    I32EnumAttrCase<"SecondMoment", 3, "second_moment">,
    I32EnumAttrCase<"WorkingCopy", 4, "working_copy">,
    I32EnumAttrCase<"Gradient", 5, "gradient">]> {
  let cppNamespace = "::raddle::plan";
}

#endif // RADDLE_PLAN_ENUMS
