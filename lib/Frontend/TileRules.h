// TileRules.h: the tile language's side of the rules in Language.h.
#ifndef TILEC_FRONTEND_TILERULES_H
#define TILEC_FRONTEND_TILERULES_H

#include "Lowering.h"

//===--- TileFile.c -------------------------------------------------------===//

// Runs the top level, which leaves the file's constants in `l->file`.
void openTileFile(Lowering *l, const FrontendOptions *options);
// The same for any file, in the current frame.
void runTopLevel(Lowering *l, ModuleSource text);
bool listTileTunables(Lowering *l, const Function *kernel, Tunables *tunables);
// Looks in the current frame, the file and the built-ins.
const Value *lookUpInTile(Lowering *l, Name name);

//===--- TileImports.c ----------------------------------------------------===//

// Lowers an import, and returns false for any other statement.
bool lowerTileStatement(Lowering *l, const Stmt *stmt);
const Value *memberOfModule(Lowering *l, const Scope *module, Name name);
// Null unless it names an imported file. It evaluates nothing.
const Scope *moduleNamedBy(const Lowering *l, const Expr *expr);

//===--- TileRules.c ------------------------------------------------------===//

Element tileElement(const Value *value);
Element tileCommonElement(const Value *a, const Value *b);
Element tileCounterElement(Items range);
Element tileScanElement(Operator op, Element element);
const Value *assignedInTile(Lowering *l, const Expr *annotation,
                            const Value *value);
const Value *tileOperation(Lowering *l, Operator op, const Value *a,
                           const Value *b);

#endif
