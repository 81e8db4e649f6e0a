// The passes that derive a step of generation from a model's forward graph.

include "mlir/Pass/PassBase.td"

def BindPromptPass : Pass<"raddle-bind-prompt", "::mlir::ModuleOp"> {
  let summary = "Make a language model a function from its tokens to its logits";
  let description = [{
    A prompt is never padded, so `attention_mask` becomes ones, and `position_ids`
    and `cache_position` count from 0. Any other input but the tokens is refused.
    The result is the output named `logits`, or else the first. If that is of the
    last position alone, it becomes the same function of every position.
  }];
}

def DeriveStepPass : Pass<"raddle-derive-step", "::mlir::ModuleOp"> {
  let summary = "Prove a model causal, and rewrite it for a flat batch of tokens";
  let description = [{
    Requires: a raised function from tokens to logits. Ensures: `@main` has the
    ports of a plan that generates, and its tokens meet only in
    `graph.cached_attention`. What follows the last of those is computed for the
    sampled tokens alone.

    It fails at an operation that may let a position see a later one, another
    sequence or the sequence's length, or that mixes positions and is no attention.
  }];
}
