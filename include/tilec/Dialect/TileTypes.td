// TileTypes.td: the tile dialect, with its types and attributes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tile";
  let summary = "Blocked programs for GPUs";
  let description = [{
    A tile is a ranked tensor of signless integers or floats. The `arith`,
    `math` and `scf` dialects supply elementwise work and control flow; this
    dialect adds memory, shapes, reductions and matmuls. Every scalar has one
    value for the whole program, so control flow never diverges.

    A kernel is a `func.func` whose arguments are its parameters, each named by
    `tile.name`; a view also has `tile.shape`, its sizes as formulas.
    `tile.kernel` holds the interface that callers see,
    `tile.grid` three formulas, and `tile.warps` and `tile.stages`
    the author's choices, if any. The module has `tile.target`.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
}

class Tile_Type<string name, string keyword> : TypeDef<Tile_Dialect, name> {
  let mnemonic = keyword;
}

def Tile_View : Tile_Type<"View", "view"> {
  let summary = "view";
  let description = [{
    A strided array in global memory that knows its edges, such as
    `!tile.view<?x4096xbf16>`. The last stride is 1. An `i1` takes a byte.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType);
  let assemblyFormat = "`<` custom<Shape>($shape, $elementType) `>`";
}

def Tile_Pointer : Tile_Type<"Pointer", "ptr"> {
  let summary = "pointer";
  let description = [{
    An address in global memory, indexed like a 1-D view with no edges.
  }];
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def Tile_Shared : Tile_Type<"Shared", "shared"> {
  let summary = "shared buffer";
  let description = [{
    A matrix in shared memory, with neighbours along axis `along`. It is cut
    into panels whose rows are `swizzle` bytes long (16 to 128), and the
    16-byte pieces of a row are permuted as TMA and wgmma expect. With
    `rows`, each panel keeps only so many, and with `panels`, only so many are
    kept. Such a buffer is for `tile.copy`, which skips the rest, and for wgmmas
    whose `live` stops short of it.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType, "int64_t":$along,
                        "int64_t":$swizzle,
                        DefaultValuedParameter<"int64_t", "0">:$rows,
                        DefaultValuedParameter<"int64_t", "0">:$panels);
  let assemblyFormat = [{
    `<` custom<Shape>($shape, $elementType) `,`
    struct($along, $swizzle, $rows, $panels) `>`
  }];
}

def Tile_Ring : Tile_Type<"Ring", "ring"> {
  let summary = "ring";
  let description = "A queue of slots that copies fill and readers release.";
}

def Tile_Layout : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let description = [{
    Says which thread holds which element of a tile. Each bit of a register
    number, a lane and a warp has a coordinate; the XOR of those of the set
    bits is the element held. A zero coordinate means that data is replicated.
  }];
  let parameters = (ins "::mlir::ArrayAttr":$registers,
                        "::mlir::ArrayAttr":$lanes, "::mlir::ArrayAttr":$warps);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_Number : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Tile_Tile : RankedTensorOf<[Tile_Number], [], "tile">;
def Tile_TileOrScalar : AnyTypeOf<[Tile_Number, Tile_Tile], "tile or scalar">;
def Tile_Memory : AnyTypeOf<[Tile_View, Tile_Pointer]>;
