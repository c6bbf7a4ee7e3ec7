// TileGpuOps.td: the ops that passes add to say how a program runs on a GPU.

include "tilec/Dialect/TileGraphOps.td"

def Tile_LaunchValueOp : Tile_Op<"launch_value", [Pure]> {
  let summary = "A formula, evaluated by the host";
  let description = "For a pointer, `alignment` has bytes that divide it.";
  let arguments = (ins Tile_Formula:$value, OptionalAttr<I64Attr>:$alignment);
  let results = (outs AnyTypeOf<[I32, I64, Tile_Pointer]>:$result);
  let assemblyFormat = "custom<Formula>($value) attr-dict `:` type($result)";
}

def Tile_BlockIdOp : Tile_Op<"block_id", [Pure]> {
  let summary = "This thread block's place along an axis of the launch";
  let arguments = (ins I64Attr:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ClusterRankOp : Tile_Op<"cluster_rank", [Pure]> {
  let summary = "This thread block's place in its cluster";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ClusterReduceOp : Tile_Op<"cluster_reduce",
    [Elementwise, AllTypesMatch<["source", "result"]>]> {
  let summary = "Combines each element with the other blocks' of the cluster";
  let description = [{
    `combiner` is as for `tile.reduce`, and every block gets the same result.
    The kernel's `tile.spread` is a launch expression for the blocks of a
    cluster, from 2 to 16. The op is not in a loop or a branch.
  }];
  let arguments = (ins Tile_TileOrScalar:$source, StrAttr:$combiner);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat = "$combiner $source attr-dict `:` type($source)";
}

def Tile_ConvertLayoutOp : Tile_UnaryOp<"convert_layout"> {
  let summary = "The same tile, held by other threads or registers";
}

def Tile_AwaitOp : Tile_Op<"await", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Finishes a `deferred` load";
  let description = [{
    Such a load only starts copies into shared memory, and has no other user.
    This op stands beside it, and the kernel does not write what it reads.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "Reserves `slots` buffers of shared memory and gives the first";
  let description = "Nothing else ever takes the place of an `exclusive` one.";
  let arguments = (ins DefaultValuedAttr<I64Attr, "1">:$slots,
                       UnitAttr:$exclusive);
  let results = (outs Res<Tile_Shared, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_SlotOp : Tile_Op<"slot", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "One of the buffers of a `tile.alloc`";
  let arguments = (ins Tile_Shared:$buffer, I32:$slot);
  let results = (outs Tile_Shared:$result);
  let assemblyFormat =
      "$buffer `[` $slot `]` attr-dict `:` qualified(type($buffer))";
}

def Tile_WriteSharedOp : Tile_Op<"write_shared"> {
  let summary = "Writes a tile from registers to shared memory";
  let description = "A scalar takes a buffer of one element.";
  let arguments = (ins Tile_TileOrScalar:$value,
                       Arg<Tile_Shared, "", [MemWrite]>:$buffer);
  let assemblyFormat = [{
    $value `to` $buffer attr-dict `:` type($value) `->` qualified(type($buffer))
  }];
}

def Tile_ReadSharedOp : Tile_Op<"read_shared"> {
  let summary = "Reads a tile from shared memory into registers";
  let description = "A scalar takes a buffer of one element.";
  let arguments = (ins Arg<Tile_Shared, "", [MemRead]>:$buffer);
  let results = (outs Tile_TileOrScalar:$result);
  let assemblyFormat =
      "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
}

def Tile_CopyOp : Tile_Op<"copy",
    [AttrSizedOperandSegments, Tile_Segments<[0, 3]>]> {
  let summary = "Reads a tile from global memory into shared memory";
  let description = [{
    Addresses elements as `tile.load` does, and fills with zeros. `engine` is
    `"threads"`, `"async"` (cp.async) or `"tma"`; `layout` says which thread
    moves what. With no `ring`, the copy is complete when the op is. With one,
    it is part of the slot acquired last. `multicast` says that the blocks along
    that axis of the cluster make this same copy, so each can fetch a share for
    all of them. A TMA copy's rows may be those of a `patch`, in order: a block
    with that length along each axis of the view, and 1 along the last.
  }];
  let arguments = !con((ins Arg<Tile_Memory, "", [MemRead]>:$memory,
                       Variadic<Tile_TileOrScalar>:$indices,
                       Optional<Tile_Tile>:$mask,
                       Arg<Tile_Shared, "", [MemWrite]>:$buffer,
                       Arg<Optional<Tile_Ring>, "", [MemWrite]>:$ring,
                       DenseI64ArrayAttr:$steps, StrAttr:$engine,
                       Tile_Layout:$layout, OptionalAttr<DenseI64ArrayAttr>:$patch,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<1>]>>:$multicast),
                       Tile_Trimmed);
  let assemblyFormat = [{
    $engine $memory `[` $indices `:` type($indices) `]` `steps` $steps
    (`mask` `(` $mask^ `:` type($mask) `)`)? `to` $buffer (`in` $ring^)?
    attr-dict `:` type($memory) `->` qualified(type($buffer))
  }];
}

def Tile_PrefetchOp : Tile_Op<"prefetch",
    [AttrSizedOperandSegments, Tile_Segments<[0]>]> {
  let summary = "Asks L2 for a tile that a load will read";
  let description = [{
    Addresses the elements of a `tile` as `tile.load` does. It changes nothing
    but the time that later loads take.
  }];
  let arguments = !con((ins Tile_Memory:$memory,
                       Variadic<Tile_TileOrScalar>:$indices,
                       Optional<Tile_Tile>:$mask, DenseI64ArrayAttr:$steps,
                       TypeAttrOf<Tile_Tile>:$tile), Tile_Trimmed);
  let assemblyFormat = [{
    $memory `[` $indices `:` type($indices) `]` `steps` $steps
    (`mask` `(` $mask^ `:` type($mask) `)`)?
    attr-dict `:` type($memory) `->` $tile
  }];
}

def Tile_PrefetchViewOp : Tile_Op<"prefetch_view"> {
  let summary = "Asks L2 for all of a view";
  let description = [{
    The view has under 2^31 bytes. Nothing changes but the time that later loads
    take.
  }];
  let arguments = (ins Tile_View:$view);
  let assemblyFormat = "$view attr-dict `:` qualified(type($view))";
}

def Tile_PrologueOp : Tile_Op<"prologue", [NoTerminator, SingleBlock,
    NoRegionArguments]> {
  let summary = "What a block does while the stream's earlier kernels finish";
  let description = [{
    It lets the stream's next kernel start, and runs `body`. That may prefetch,
    and load integers of 32 or 64 bits, whose values may be stale. It has no
    other effect. Unless the launch finds that the views of all `early` loads are
    steady, the block then waits for earlier kernels, before the next may start.
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$body attr-dict";
}

def Tile_MmaOp : Tile_Op<"mma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "A `tile.dot` whose operands are where its instruction wants";
  let description = [{
    An `async` MMA is only started. Its result may pass to other `async`
    MMAs and round loops, but nothing may read it, or overwrite the
    operands, before a `tile.mma_wait` covers it. `transposed` has a bit for
    each operand whose buffer it reads with the axes swapped. With a `scale`,
    which only wgmma takes, the result is `fma(a @ b, scale, acc)`.
  }];
  let arguments = (ins Arg<AnyTypeOf<[Tile_Tile, Tile_Shared]>, "", [MemRead]>:$a,
                       Arg<Tile_Shared, "", [MemRead]>:$b, Tile_Tile:$acc,
                       Optional<Tile_Tile>:$scale, DictionaryAttr:$plan, UnitAttr:$isUnsigned,
                       OptionalAttr<StrAttr>:$precision, UnitAttr:$async,
                       OptionalAttr<DenseI64ArrayAttr>:$live,
                       OptionalAttr<I64Attr>:$transposed);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`async` $async^)? (`unsigned` $isUnsigned^)? $a `,` $b `,` $acc
    (`scale` `(` $scale^ `:` type($scale) `)`)? attr-dict
    `:` type($a) `,` qualified(type($b)) `->` type($result)
  }];
}

def Tile_MmaWaitOp : Tile_Op<"mma_wait",
    [RangedTypesMatchWith<"results match accumulators", "accs", "results", "$_self">]> {
  let summary = "Waits until at most `pending` async MMAs are running";
  let arguments = (ins Variadic<Tile_Tile>:$accs, I64Attr:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = "$accs `pending` $pending attr-dict `:` type($accs)";
}

def Tile_SplitKReduceOp : Tile_Op<"split_k_reduce",
    [RangedTypesMatchWith<"totals match parts", "parts", "totals", "$_self">]> {
  let summary = "Adds up split-K's partial accumulators, over the blocks of a cluster";
  let description = [{
    Each warp's share of the totals, added in a fixed order, goes to that warp of
    one block, where `holds` is true. If a later op makes the warps meet, that is
    the first block for all of them. It may overwrite the buffers of a ring that
    is not read again. It is not nested in a loop or a branch. `live` gives the
    rows and columns that matter, of each accumulator in turn.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$parts, OptionalAttr<DenseI64ArrayAttr>:$live);
  let results = (outs I1:$holds, Variadic<Tile_Tile>:$totals);
  let assemblyFormat = "$parts attr-dict `:` type($parts)";
}

def Tile_SplitKStoreOp : Tile_Op<"split_k_store"> {
  let summary = "Leaves split-K's partial accumulators in scratch memory";
  let description = [{
    `slots` is the address of an array with room for the accumulators in each
    entry. Only a `tile.split_k_sum` of a later launch reads them. `live` is as
    for `tile.split_k_reduce`.
  }];
  let arguments = (ins I64:$slots, I32:$slot, Variadic<Tile_Tile>:$parts,
                       OptionalAttr<DenseI64ArrayAttr>:$live);
  let assemblyFormat = "$parts `to` $slots `[` $slot `]` attr-dict `:` type($parts)";
}

def Tile_SplitKSumOp : Tile_Op<"split_k_sum"> {
  let summary = "Adds up what `tile.split_k_store` left in scratch memory";
  let description = [{
    It adds `count` slots from number `first`, in order. Only `warps` warps, from
    number `firstWarp`, get their share of the totals, and `holds` is true in
    those. So several blocks can share a program's epilogue, if its warps never
    meet. It is not nested in a loop or a branch.
  }];
  let arguments = (ins I64:$slots, I32:$first, I32:$count, I32:$firstWarp, I32:$warps,
                       OptionalAttr<DenseI64ArrayAttr>:$live);
  let results = (outs I1:$holds, Variadic<Tile_Tile>:$totals);
  let assemblyFormat = [{
    $slots `[` $first `,` $count `]` `warps` `[` $firstWarp `,` $warps `]` attr-dict `:` type($totals)
  }];
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Orders memory accesses among the threads that hold tiles";
  let description = [{
    With `joint`, the producer and the consumers of a `tile.specialize` meet,
    each at such a barrier of its own.
  }];
  let arguments = (ins UnitAttr:$joint);
  let assemblyFormat = "attr-dict";
}

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Makes a ring of `slots` slots";
  let description = [{
    Slots are acquired, waited for and released, each in the same order. An
    `"async"` ring takes only cp.async copies. A `"tma"` ring has mbarriers, and
    takes TMA copies, and cp.async copies that a producer starts.
  }];
  let arguments = (ins StrAttr:$engine, I64Attr:$slots);
  let results = (outs Tile_Ring:$result);
  let assemblyFormat = "$engine `slots` $slots attr-dict";
}

class Tile_RingStepOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins Tile_Ring:$ring);
  let assemblyFormat = "$ring attr-dict";
}

def Tile_RingAcquireOp : Tile_RingStepOp<"ring_acquire"> {
  let summary = "Waits for the next slot to be free, to copy into it";
  let results = (outs I32:$slot);
}

def Tile_RingCommitOp : Tile_RingStepOp<"ring_commit"> {
  let summary = "Ends the copies into the slot acquired last";
  let description = [{
    A ring of cp.async copies is also committed for a step that copies nothing.
  }];
}

def Tile_RingWaitOp : Tile_RingStepOp<"ring_wait"> {
  let summary = "Waits for the next slot to be full";
  let description = [{
    On a ring of cp.async copies, `slots - 2` later steps must be committed,
    and the wait also releases the slot before.
  }];
  let results = (outs I32:$slot);
}

def Tile_RingReleaseOp : Tile_RingStepOp<"ring_release"> {
  let summary = "Frees the oldest slot still held, on a ring of TMA copies";
}

def Tile_RingSkipOp : Tile_Op<"ring_skip"> {
  let summary = "Passes over slots that the other ping-pong warpgroup waits for and releases";
  let arguments = (ins Tile_Ring:$ring, I64:$count);
  let assemblyFormat = "$ring `,` $count attr-dict";
}

def Tile_PingPongIdOp : Tile_Op<"ping_pong_id", [Pure]> {
  let summary = "Which of the two warpgroups of `tile.ping_pong` this thread is in";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_TurnWaitOp : Tile_RingStepOp<"turn_wait"> {
  let summary = "Waits for this warpgroup's turn at a ring; 0 has it first";
}

def Tile_TurnPassOp : Tile_RingStepOp<"turn_pass"> {
  let summary = "Gives the turn at a ring to the other warpgroup";
}

def Tile_SendOp : Tile_Op<"send"> {
  let summary = "In a producer, hands the kernel's one `sent` store to TMA";
  let description = [{
    It runs once for each run of that store or atomic, with the same address.
    Two more warps of the producer do it, one for each warpgroup of consumers.
  }];
  let arguments = (ins Tile_Memory:$memory, Variadic<AnyInteger>:$indices);
  let assemblyFormat =
      "$memory `[` $indices `:` type($indices) `]` attr-dict `:` type($memory)";
}

def Tile_SpecializeOp : Tile_Op<"specialize", [NoTerminator, SingleBlock]> {
  let summary = "Runs two regions side by side, on different warps";
  let description = [{
    `warps` extra warps run `producer`, whose tiles are laid out for that many.
    With none given, it is one thread and has no tiles. The kernel's own warps
    run `consumer`; with `tile.ping_pong`, two sets of them do. It is the last
    op of its kernel. With `copier`, a producer of one warp is run twice, side by
    side: by one thread for its TMA copies, and by another warp for the rest.
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$warps, UnitAttr:$copier);
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "`producer` $producer `consumer` $consumer attr-dict";
}
