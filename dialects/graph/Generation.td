// The one operation by which the tokens of a model that generates meet.

include "dialects/graph/Interfaces.td"

def Graph_CachedAttentionOp : Graph_FactoredOp<"cached_attention",
    "t (g r) d, t g d, t g e, t, t, s p, t (g r) k -> t (g r) e"> {
  let whole = "tdespk";
  let flopsPerPoint = 4;
  let uncounted = "esp";
  let summary = "Attention over the keys and values of this run and of earlier ones";
  let description = [{
    It adds `key` and `value` to caches of its own, and is then a
    `graph.paged_attention` over those. The caches stay implicit until the model
    is partitioned, so that no layout or pipeline cut can move one.
  }];
  let arguments = (ins Graph_Tensor:$query, Graph_Tensor:$key, Graph_Tensor:$value,
                       Graph_Tensor:$positions, Graph_Tensor:$sequences,
                       Graph_Tensor:$pageTable, Graph_Tensor:$bias, F64Attr:$scale,
                       OptionalAttr<Graph_Int>:$window, OptionalAttr<F64Attr>:$cap,
                       UnitAttr:$zeroesMaskedRows);
  let assemblyFormat = [{
    operands `scale` $scale (`window` $window^)? (`cap` $cap^)?
    (`zeroesMaskedRows` $zeroesMaskedRows^)?
  }] # types;
  let hasVerifier = 1;
}
