// TileGraphOps.td: the ops of a graph, which the host runs.

include "tilec/Dialect/TileOps.td"

class Tile_StepOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic,
              !listconcat(traits, [ParentOneOf<["GraphOp", "IfOp", "ForOp"]>])>;

def Tile_GraphOp : Tile_Op<"graph", [IsolatedFromAbove, NoTerminator,
                                     HasParent<"::mlir::ModuleOp">]> {
  let summary = "A function that the host runs, and that calls kernels";
  let description = [{
    The block has an argument for each parameter of the interface. Besides the
    ops of this section, it may hold `tile.launch_value` and `arith.constant`,
    for the scalars of calls. Formulas name the graph's own dimensions and
    parameters, and the counters of the loops around them.
  }];
  let arguments = (ins Tile_Interface:$interface);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "qualified($interface) attr-dict-with-keyword $body";
  // Its rules span the ops in it, which are therefore verified first.
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verifyRegions() { return verifyInC(*this); }
  }];
}

def Tile_TemporaryOp : Tile_Op<"temporary", [ParentOneOf<["GraphOp", "ForOp"]>]> {
  let summary = "Scratch memory for one launch of the graph, or one iteration";
  let description = [{
    It has `count` elements, whose type `element` names as the language does.
  }];
  let arguments = (ins StrAttr:$element, Tile_Formula:$count, UnitAttr:$zeroed);
  let results = (outs Res<Tile_Pointer, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    (`zeroed` $zeroed^)? custom<Word>($element) custom<Formula>($count)
    attr-dict `:` qualified(type($result))
  }];
}

def Tile_WindowOp : Tile_StepOp<"window", [Pure]> {
  let summary = "A strided part of a graph's parameter or of a temporary";
  let description = [{
    The offset and the strides count elements, and the last stride is 1.
  }];
  let arguments = (ins Tile_Memory:$root, Tile_Formula:$start,
                       Tile_Formulas:$sizes, Tile_Formulas:$strides);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $root `at` custom<Formula>($start) `sizes` custom<Formulas>($sizes)
    `strides` custom<Formulas>($strides) attr-dict
    `:` qualified(type($root)) `->` qualified(type($result))
  }];
}

def Tile_RequireOp : Tile_StepOp<"require"> {
  let summary = "Refuses a launch that comes here, unless the condition holds";
  let arguments = (ins Tile_Formula:$condition, StrAttr:$message);
  let assemblyFormat = "custom<Formula>($condition) `,` $message attr-dict";
}

def Tile_IfOp : Tile_StepOp<"if", [NoTerminator, SingleBlock,
                                   NoRegionArguments]> {
  let summary = "A branch that the host takes";
  let arguments = (ins Tile_Formula:$condition);
  let regions = (region SizedRegion<1>:$thenSteps, AnyRegion:$elseSteps);
  let assemblyFormat = [{
    custom<Formula>($condition) $thenSteps (`else` $elseSteps^)? attr-dict
  }];
}

def Tile_ForOp : Tile_StepOp<"for", [NoTerminator, SingleBlock,
                                     NoRegionArguments]> {
  let summary = "A loop that the host runs";
  let description = [{
    `range` is its start, stop and step, as in Python. Formulas in the body may
    name the counter. Nothing but memory passes between iterations.
  }];
  let arguments = (ins StrAttr:$counter, Tile_Formulas:$range);
  let regions = (region SizedRegion<1>:$steps);
  let assemblyFormat = [{
    custom<Word>($counter) `in` custom<Formulas>($range) $steps attr-dict
  }];
}

def Tile_CallOp : Tile_StepOp<"call"> {
  let summary = "Launches a kernel of the module";
  let description = [{
    `callee` is the name in the kernel's interface, which all of its variants
    share. A view or a pointer is given a parameter of the graph or a window. A
    scalar is given a parameter, an `i64` launch value or an `f64` constant.
  }];
  let arguments = (ins StrAttr:$callee, Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    custom<Word>($callee) `` `(` $arguments `)` attr-dict (`:` type($arguments)^)?
  }];
}
