// TileOps.td: the ops that say what a program means. lib/Dialect verifies them.

include "tilec/Dialect/TileHostAttrs.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyInC(*this); }
  }];
}

// MLIR checks only the sum of `operandSegmentSizes`. This lists the groups that
// are one operand each. It goes before the traits that read them.
class Tile_Segments<list<int> singles> : PredOpTrait<
    "each operand that is neither optional nor variadic is one value",
    And<!foreach(i, singles, CPred<"getODSOperands(" # i # ").size() == 1">)>>;

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's place along an axis of the declared grid";
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The size of an axis of the declared grid";
}

def Tile_DimOp : Tile_Op<"dim", [Pure]> {
  let summary = "The size of an axis of a view";
  let arguments = (ins Tile_View:$view, I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$view `,` $axis attr-dict `:` qualified(type($view))";
}

def Tile_SubviewOp : Tile_Op<"subview",
    [Pure, AttrSizedOperandSegments, Tile_Segments<[0]>]> {
  let summary = "A smaller view with edges of its own";
  let description = [{
    `offsets` has one entry for each axis of `view`. Axis `i` of the result is
    axis `axes[i]` of `view` and has length `max(sizes[i], 0)`; the other axes
    are dropped. An element is inside the result only if it is also inside
    `view`. `axes` ascends. If it drops the last axis, the result's last stride
    is not 1.

    `--tile-window` gives a part of one row an `alignment`: bytes that divide its
    address and its size. With `shifted` the address is not aligned after all, but
    the aligned pieces that overlap the view, and the one after, may be read.
  }];
  let arguments = (ins Tile_View:$view, Variadic<I64>:$offsets,
                       Variadic<I64>:$sizes, DenseI64ArrayAttr:$axes,
                       OptionalAttr<I64Attr>:$alignment, UnitAttr:$shifted);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $view `[` $offsets `]` `axes` $axes `sizes` `[` $sizes `]` attr-dict
    `:` qualified(type($view)) `->` qualified(type($result))
  }];
}

def Tile_AddressOp : Tile_Op<"address", [Pure]> {
  let summary = "A pointer's address in global memory, in bytes";
  let arguments = (ins Tile_Pointer:$pointer);
  let results = (outs I64:$result);
  let assemblyFormat = "$pointer attr-dict `:` qualified(type($pointer))";
}

def Tile_PointerOp : Tile_Op<"pointer", [Pure]> {
  let summary = "The pointer to an address";
  let description = [{
    It may overlap anything. What it accesses must be aligned for its type. The
    interpreter lets it reach only the buffers of the kernel's pointers.
  }];
  let arguments = (ins I64:$address);
  let results = (outs Tile_Pointer:$result);
  let assemblyFormat = "$address attr-dict `:` qualified(type($result))";
}

def Tile_MakeViewOp : Tile_Op<"make_view", [Pure, SameVariadicOperandSize]> {
  let summary = "A view of what a pointer points to";
  let description = [{
    Element 0 is `offset` elements past `pointer`. Axis `i` has length
    `max(sizes[i], 0)`, and its neighbours lie `strides[i]` elements apart. Any
    stride is allowed, on the last axis too. Like the pointer, the view may
    overlap anything, and only the elements that are accessed need exist.
  }];
  let arguments = (ins Tile_Pointer:$pointer, I64:$offset, Variadic<I64>:$sizes,
                       Variadic<I64>:$strides);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $pointer `[` $offset `]` `sizes` `[` $sizes `]` `strides` `[` $strides `]`
    attr-dict `:` qualified(type($pointer)) `->` qualified(type($result))
  }];
}

def Tile_AssumeOp : Tile_Op<"assume"> {
  let summary = "A condition that the launch has checked";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

// Ops that make an axis of run-time length take its length in `sizes`, one for
// each `?` of the result.
def Tile_ArangeOp : Tile_Op<"arange", [Pure]> {
  let summary = "The 1-D tile 0, 1, 2, ...";
  let arguments = (ins Variadic<I64>:$sizes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "(`sizes` `[` $sizes^ `]`)? attr-dict `:` type($result)";
}

class Tile_SpreadOp<string mnemonic, Type source> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins source:$source, Variadic<I64>:$sizes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source (`sizes` `[` $sizes^ `]`)? attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_SplatOp : Tile_SpreadOp<"splat", Tile_Number> {
  let summary = "A tile with one value everywhere";
}

def Tile_BroadcastOp : Tile_SpreadOp<"broadcast", Tile_Tile> {
  let summary = "Repeats a tile along its axes of size 1, keeping the rank";
}

class Tile_UnaryOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_ReshapeOp : Tile_UnaryOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    With an axis of run-time length, it only adds or drops axes of size 1.
  }];
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Axis `i` of the result is axis `order[i]` of the source";
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `order` $order attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_GatherOp : Tile_Op<"gather", [Pure]> {
  let summary = "Picks elements of a tile by their places along one axis";
  let description = [{
    The result has the shape of `indices`, which is the source's but for `axis`.
    Each element is the source's at the same coordinates, with the index in place
    of the one along `axis`. An index outside the source gives 0. The source's
    length along `axis` is fixed.
  }];
  let arguments = (ins Tile_Tile:$source, Tile_Tile:$indices, I64Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `:` type($indices) `]` `axis` $axis attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_CastOp : Tile_Op<"cast", [Pure]> {
  let summary = "Converts to or from a float type";
  let description = [{
    Rounds once, to nearest even, but truncates to an integer. Saturates to
    integers, where NaN gives 0, and to 8-bit floats, where NaN stays NaN.
    `isUnsigned` describes the integer side; an `i1` source is 0 or 1, and the
    result is never `i1`.
  }];
  let arguments = (ins Tile_TileOrScalar:$source, UnitAttr:$isUnsigned);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    (`unsigned` $isUnsigned^)? $source attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Combines the elements along one axis, which is dropped";
  let description = [{
    `combiner` names an `arith` op: `addf`, `mulf`, `maxnumf`, `minnumf`,
    `addi`, `muli`, `maxsi`, `minsi`, `maxui`, `minui`, `andi`, `ori` or `xori`.
    The order is unspecified. An empty axis gives the combiner's identity,
    which is an infinity for `maxnumf` and `minnumf`. A 1-D tile gives a scalar.
  }];
  let arguments = (ins Tile_Tile:$source, StrAttr:$combiner, I64Attr:$axis);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    $combiner $source `axis` $axis attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`acc + a @ b` on 2-D tiles";
  let description = [{
    `a` and `b` have one element type. `acc` is `f32`, or `f64` for `f64`, or
    `i32` for integers (`i64` for `i64`), which `isUnsigned` describes.
    `precision` may allow `"tf32"` or `"fast"` arithmetic. `plan` is
    `--tile-instructions`' choice of instruction and of each warp's share. Only the
    first `live` rows, columns and depth are multiplied.
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc,
                       UnitAttr:$isUnsigned, OptionalAttr<StrAttr>:$precision,
                       OptionalAttr<DictionaryAttr>:$plan,
                       OptionalAttr<DenseI64ArrayAttr>:$live);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`unsigned` $isUnsigned^)? $a `,` $b `,` $acc attr-dict
    `:` type($a) `,` type($b) `->` type($result)
  }];
}

// An access that moves less than its whole tile.
defvar Tile_Trimmed = (ins OptionalAttr<DenseI64ArrayAttr>:$live,
                           OptionalAttr<I64Attr>:$ragged);

def Tile_LoadOp : Tile_Op<"load",
    [AttrSizedOperandSegments, Tile_Segments<[0]>]> {
  let summary = "Reads a tile or a scalar from global memory";
  let description = [{
    There is one index for each axis of `memory`: an integer scalar, or an
    integer tile of the result's shape, read as signed. Along axis `a`, the
    element at coordinate `c` of the result comes from `indices[a]`, plus
    `c[steps[a]]` unless `steps[a]` is -1. So `x[i, j : j + B]` has steps
    `[-1, 0]`, and a gather of rows has a tile as its first index.

    An element that is outside a view, or whose `mask` is false, is not read:
    it is `other`, or 0. `mask` and `other` have the result's shape.

    `cache` and `eviction` are hints, in PTX's words, such as `cg` and `evict_last`.

    Passes add the rest. Elements outside the first `live` along each axis are
    unspecified. So are those past the view's edge along the axes whose bits are
    set in `ragged`. A `deferred` load is finished by a `tile.await`. An `early`
    one follows a `tile.prologue`, and need not wait for earlier kernels.
  }];
  let arguments = !con((ins Arg<Tile_Memory, "", [MemRead]>:$memory,
                       Variadic<Tile_TileOrScalar>:$indices,
                       Optional<Tile_TileOrScalar>:$mask,
                       Optional<Tile_TileOrScalar>:$other, Variadic<I64>:$sizes,
                       DenseI64ArrayAttr:$steps, OptionalAttr<StrAttr>:$cache,
                       OptionalAttr<StrAttr>:$eviction, UnitAttr:$deferred,
                       UnitAttr:$early),
                       Tile_Trimmed);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    $memory `[` $indices `:` type($indices) `]` `steps` $steps
    (`mask` `(` $mask^ `:` type($mask) `)`)?
    (`other` `(` $other^ `:` type($other) `)`)? (`sizes` `[` $sizes^ `]`)?
    attr-dict `:` type($memory) `->` type($result)
  }];
}

def Tile_StoreOp : Tile_Op<"store",
    [AttrSizedOperandSegments, Tile_Segments<[0, 3]>]> {
  let summary = "Writes a tile or a scalar to global memory";
  let description = [{
    Addresses elements as `tile.load` does, and drops those that it would not
    read. Of elements with one address, any one is written.

    A `tma` store goes through shared memory, and writes only the first `live`
    elements along each axis. With `inOrder`, each warp first waits for its last.
    With `sent`, the warps only fill the buffers, for a `tile.send`.
  }];
  let arguments = (ins Arg<Tile_Memory, "", [MemWrite]>:$memory,
                       Variadic<Tile_TileOrScalar>:$indices,
                       Optional<Tile_TileOrScalar>:$mask,
                       Tile_TileOrScalar:$value, DenseI64ArrayAttr:$steps,
                       OptionalAttr<StrAttr>:$cache,
                       OptionalAttr<StrAttr>:$eviction, UnitAttr:$tma,
                       UnitAttr:$inOrder, UnitAttr:$sent,
                       OptionalAttr<DenseI64ArrayAttr>:$live);
  let assemblyFormat = [{
    $value `to` $memory `[` $indices `:` type($indices) `]` `steps` $steps
    (`mask` `(` $mask^ `:` type($mask) `)`)?
    attr-dict `:` type($value) `->` type($memory)
  }];
}

def Tile_AtomicOp : Tile_Op<"atomic",
    [AttrSizedOperandSegments, Tile_Segments<[0, 4]>,
     AllTypesMatch<["value", "result"]>]> {
  let summary = "Updates each element of global memory in one step";
  let description = [{
    Addresses elements as `tile.load` does, and gives what each held before, or
    0 for one that it skips. `update` is one of these:

    - `addf`, `addi`, `maxsi`, `minsi`, `maxui`, `minui`, `andi`, `ori`, `xori`;
    - `maxf` and `minf`, which use IEEE 754's total order;
    - `exchange`, and `cas`, which writes only over the bits of `expected`;
    - `load`, a volatile read, which gives `value` for what it skips.

    `order` is `relaxed`, `acquire`, `release` or `acq_rel`, and `scope` is `cta`,
    `gpu` or `sys`. They concern all of the program's accesses, whichever threads
    make them. An op with no `order` is `acq_rel` where that could matter.

    A `tma` atomic is a relaxed `addf` whose result is unused. It goes through
    shared memory as a `tma` store does, and TMA adds each box.
  }];
  let arguments = (ins Arg<Tile_Memory, "", [MemRead, MemWrite]>:$memory,
                       Variadic<Tile_TileOrScalar>:$indices,
                       Optional<Tile_TileOrScalar>:$mask,
                       Optional<Tile_TileOrScalar>:$expected,
                       Tile_TileOrScalar:$value, DenseI64ArrayAttr:$steps,
                       StrAttr:$update, OptionalAttr<StrAttr>:$order,
                       OptionalAttr<StrAttr>:$scope, UnitAttr:$tma, UnitAttr:$sent,
                       OptionalAttr<DenseI64ArrayAttr>:$live);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = [{
    $update $value `to` $memory `[` $indices `:` type($indices) `]` `steps` $steps
    (`mask` `(` $mask^ `:` type($mask) `)`)?
    (`expected` `(` $expected^ `:` type($expected) `)`)?
    attr-dict `:` type($value) `->` type($memory)
  }];
}

// The region takes one element of each source, and then a later one of each.
// It holds constants and elementwise ops on scalars, and must be associative.
class Tile_CombiningOp<string mnemonic, dag more = (ins)>
    : Tile_Op<mnemonic, [Pure, IsolatedFromAbove, SingleBlock]> {
  let arguments = !con((ins Variadic<Tile_Tile>:$sources, I64Attr:$axis), more);
  let results = (outs Variadic<Tile_TileOrScalar>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $sources `axis` $axis $body attr-dict `:` functional-type($sources, $results)
  }];
}

def Tile_FoldOp : Tile_CombiningOp<"fold"> {
  let summary = "Reduces tiles of one shape together, with a region";
  let description = [{
    The order is unspecified, so the region must also commute. An empty axis
    gives zeros.
  }];
}

def Tile_ScanOp : Tile_CombiningOp<"scan", (ins UnitAttr:$reverse)> {
  let summary = "Combines each element with all before it along an axis";
  let description = "With `reverse`, the axis counts from its end.";
}

def Tile_CombinedOp : Tile_Op<"combined",
    [Pure, Terminator, ParentOneOf<["FoldOp", "ScanOp"]>]> {
  let summary = "Ends the region of a `tile.fold` or a `tile.scan`";
  let arguments = (ins Variadic<Tile_Number>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_SwapOp : Tile_Op<"swap", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Swaps the elements whose places along an axis differ in `bits`";
  let description = [{
    Place `i` gets the element from `i ^ bits`, or keeps its own if there is none.
    The axis has a fixed length.
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, I64Attr:$bits);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$source `axis` $axis `bits` $bits attr-dict `:` type($source)";
}

def Tile_TopKOp : Tile_Op<"topk", [Pure]> {
  let summary = "The greatest elements along an axis, from the greatest";
  let description = [{
    They are signed integers of 32 or 64 bits. The result's axes are fixed, and
    `axis` is a power of two. Where the source has fewer elements, the least
    integer follows them. `--tile-window` replaces it with sorting networks.
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `axis` $axis attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_HistogramOp : Tile_UnaryOp<"histogram"> {
  let summary = "Element `i` counts the source's elements that equal `i`";
  let description = "Both are 1-D tiles of `i32`, of fixed lengths.";
}

def Tile_LibdeviceOp : Tile_Op<"libdevice", [Pure, Elementwise]> {
  let summary = "Applies the function `__nv_SYMBOL` to each element";
  let description = "Numeric/Libdevice.def lists the functions.";
  let arguments = (ins Variadic<Tile_TileOrScalar>:$inputs, StrAttr:$symbol);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat =
      "$symbol $inputs attr-dict `:` functional-type($inputs, $result)";
}

// The text runs on `pack` elements at a time. Those of one tile that are
// narrower than a word share registers. All tiles have one shape.
class Tile_PtxOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits> {
  let arguments = (ins Variadic<Tile_TileOrScalar>:$inputs, StrAttr:$text,
                       StrAttr:$constraints, I64Attr:$pack);
  let results = (outs Variadic<Tile_TileOrScalar>:$results);
  let assemblyFormat = [{
    $text `,` $constraints `pack` $pack `(` $inputs `)` attr-dict
    `:` functional-type($inputs, $results)
  }];
}

def Tile_AsmOp : Tile_PtxOp<"asm", [NoMemoryEffect]> {
  let summary = "Inline PTX that only computes its results";
}

def Tile_VolatileAsmOp : Tile_PtxOp<"volatile_asm"> {
  let summary = "Inline PTX that is never moved, repeated or dropped";
}

def Tile_PrintOp : Tile_Op<"print"> {
  let summary = "Prints once for each program, in a format of Support/Print.h";
  let arguments = (ins StrAttr:$format, Variadic<AnyTypeOf<[I64, F64]>>:$values);
  let assemblyFormat = "$format (`,` $values^ `:` type($values))? attr-dict";
}

def Tile_AssertOp : Tile_Op<"assert"> {
  let summary = "Fails the launch unless the condition holds";
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
}
