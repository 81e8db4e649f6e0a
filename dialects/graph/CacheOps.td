// The cache of keys and values that generation keeps, in pages.

include "dialects/graph/Interfaces.td"

def Graph_CacheWriteOp : Graph_Op<"cache_write"> {
  let summary = "A cache with the keys, or the values, of some more tokens";
  let description = [{
    A cache of values is (page, head, slot, feature), and one of `keys` is (page,
    head, feature, slot). `rows` is (token, head, feature). Token `i` goes to slot
    `positions[i] % 16` of page `pageTable[sequences[i], positions[i] / 16]`. An
    index out of range fails the run, and a slot that two tokens name is undefined.

    Where `cache` is read from a variable and the result is written to the same,
    it touches those slots alone.
  }];
  let arguments = (ins Graph_Tensor:$cache, Graph_Tensor:$rows, Graph_Tensor:$positions,
                       Graph_Tensor:$sequences, Graph_Tensor:$pageTable, UnitAttr:$keys);
  let assemblyFormat = "(`keys` $keys^)? operands" # types;
  let hasVerifier = 1;
}

def Graph_PagedAttentionOp : Graph_FactoredOp<"paged_attention",
    "t (g r) d, n g d w, n g w e, t, t, s p, t (g r) k -> t (g r) e"> {
  let whole = "tdenwspk";
  let flopsPerPoint = 4;
  let uncounted = "enwsp";
  let resultElementType = "elementTypeOf(adaptor.getQuery())";
  let summary = "Causal attention of each token over its sequence's cache";
  let description = [{
    The caches are as `graph.cache_write` leaves them, and each of their `g` heads
    serves `r` neighbouring query heads. A token sees its own position and those
    before it, or with a `window` the last so many of them. No other slot matters,
    whatever it holds, and no other page's entry in the table is read.

    A score is `scale * query . key`; with a `cap`, `cap * tanh(score / cap)`; and
    then plus `bias`, which is (token, head, key's position) and is evaluated where
    it is used. A row that the bias masks wholly gives NaN, or zeros with
    `zeroesMaskedRows`. A position that the table or the bias lacks fails the run.
  }];
  let arguments = (ins Graph_Tensor:$query, Graph_Tensor:$keyCache, Graph_Tensor:$valueCache,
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

def Graph_AttentionPartsOp : Graph_Op<"attention_parts"> {
  let summary = "`graph.paged_attention` over each of several shares of the keys";
  let description = [{
    The result is (token, head, part, feature + 2), in f32 at least: the weighted
    sum of a part's values, its greatest score, and the sum of its weights, which
    are relative to that score. The kernel chooses the shares. It exists only in
    one rank's program.
  }];
  let arguments = (ins Graph_Tensor:$query, Graph_Tensor:$keyCache, Graph_Tensor:$valueCache,
                       Graph_Tensor:$positions, Graph_Tensor:$sequences,
                       Graph_Tensor:$pageTable, Graph_Tensor:$bias, F64Attr:$scale,
                       OptionalAttr<Graph_Int>:$window, OptionalAttr<F64Attr>:$cap);
  let assemblyFormat = "operands `scale` $scale (`window` $window^)? (`cap` $cap^)?" # types;
  let hasVerifier = 1;
}

def Graph_MergePartsOp : Graph_Op<"merge_parts"> {
  let summary = "Attention's result, from that of `graph.attention_parts`";
  let arguments = (ins Graph_Tensor:$parts, UnitAttr:$zeroesMaskedRows);
  let assemblyFormat = "operands (`zeroesMaskedRows` $zeroesMaskedRows^)?" # types;
  let hasVerifier = 1;
}
