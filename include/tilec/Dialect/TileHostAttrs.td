// TileHostAttrs.td: the attributes that say how the host calls a kernel.

include "tilec/Dialect/TileTypes.td"

def Tile_Formula : AttrDef<Tile_Dialect, "Formula"> {
  let mnemonic = "formula";
  let summary = "formula";
  let description = [{
    An integer that the host computes for each call, such as
    `#tile.formula<"cdiv(M, 64) * x.stride0">`. It is held as a tree, and
    written as [launch descriptions](formats.md#expressions) write it. Each name
    in it must be a parameter, a dimension or an earlier step of its kernel.
  }];
  let parameters = (ins "FormulaNode":$node);
  let assemblyFormat = "`<` custom<Node>($node) `>`";
}

// Each field is an attribute, so that recordAttr and recordOf serve them all.
class Tile_Record<string name, list<string> fields>
    : AttrDef<Tile_Dialect, name> {
  let mnemonic = !tolower(name);
  let summary = mnemonic;
  let parameters =
      !dag(ins, !listsplat("::mlir::Attribute", !size(fields)), fields);
}

def Tile_Formulas : Tile_Record<"Formulas", ["entries"]> {
  let description = [{
    A list of formulas, such as `#tile.formulas<"M", "2 * N">`.
  }];
  let assemblyFormat = "`<` custom<Entries>($entries) `>`";
}

def Tile_Guard : Tile_Record<"Guard", ["condition"]> {
  let description = "A step of a variant, which takes no call where it is 0.";
  let assemblyFormat = "`<` custom<Formula>($condition) `>`";
}

def Tile_Let : Tile_Record<"Let", ["variable", "value"]> {
  let description = [{
    A step that names a value for the rest of the variant, such as
    `#tile.let<"$rows" = "cdiv($grid0, 2)">`.
  }];
  let assemblyFormat =
      "`<` custom<Formula>($variable) `=` custom<Formula>($value) `>`";
}

def Tile_Scratch : Tile_Record<"Scratch", ["variable", "bytes"]> {
  let description = [{
    A step that gives the call device memory. The variable is its address, which
    only the arguments of a launch may use.
  }];
  let assemblyFormat =
      "`<` custom<Formula>($variable) `bytes` custom<Formula>($bytes) `>`";
}

def Tile_Zeroed : Tile_Record<"Zeroed", ["variable", "bytes"]> {
  let description = [{
    A step like `#tile.scratch`, whose memory is cleared before the first launch.
  }];
  let assemblyFormat =
      "`<` custom<Formula>($variable) `bytes` custom<Formula>($bytes) `>`";
}

def Tile_Interface
    : Tile_Record<"Interface", ["kernel", "formals", "assertions"]> {
  let description = [{
    What a caller sees of a kernel or a graph: its name, an array of
    `#tile.memory` and `#tile.scalar`, and the conditions that a call must meet.
  }];
  let assemblyFormat = [{
    `<` custom<Word>($kernel) $formals `asserts` custom<Formulas>($assertions) `>`
  }];
}

def Tile_MemoryFormal
    : Tile_Record<"Memory", ["parameter", "element", "access", "sizes"]> {
  let description = [{
    A view in an interface, such as `#tile.memory<x bf16 read ["M", "N"]>`, or
    with no sizes a pointer. Types have the language's names, and the access is
    `none`, `read`, `write` or `readwrite`.
  }];
  let assemblyFormat = [{
    `<` custom<Word>($parameter) custom<Word>($element) custom<Word>($access)
    custom<Formulas>($sizes) `>`
  }];
}

def Tile_ScalarFormal : Tile_Record<"Scalar", []> {
  let description = [{
    A scalar in an interface, such as `#tile.scalar<eps f32 = 0.5>`. A default
    is an `i64` or an `f64`.
  }];
  let parameters = (ins "::mlir::Attribute":$parameter,
                        "::mlir::Attribute":$element,
                        OptionalParameter<"::mlir::Attribute">:$initial);
  let assemblyFormat = [{
    `<` custom<Word>($parameter) custom<Word>($element) (`=` $initial^)? `>`
  }];
}
