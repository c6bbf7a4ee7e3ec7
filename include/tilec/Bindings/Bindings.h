// Bindings.h: what MLIR's C API lacks.
#ifndef TILEC_BINDINGS_BINDINGS_H
#define TILEC_BINDINGS_BINDINGS_H

#include "tilec/Dialect/FormulaNode.h"

#ifdef __cplusplus
extern "C" {
#endif

// The tile dialect, the upstream ones in use, and their translation to LLVM IR.
void registerDialects(MlirDialectRegistry registry);

MlirType viewType(intptr_t rank, const int64_t *shape, MlirType element);
MlirType pointerType(MlirType element);
MlirType sharedType(const int64_t shape[2], MlirType element, int64_t along,
                    int64_t swizzle);
MlirType ringType(MlirContext context);
bool isView(MlirType type);
bool isPointer(MlirType type);
bool isShared(MlirType type);
bool isRing(MlirType type);
int64_t sharedAlong(MlirType type);
int64_t sharedSwizzle(MlirType type);
// The rows that each panel keeps, and the panels that are kept; 0 for all.
int64_t keptRows(MlirType type);
int64_t keptPanels(MlirType type);
MlirType withKept(MlirType type, int64_t rows, int64_t panels);

// Of a tile, vector, view, pointer or shared buffer; any other gives itself.
MlirType elementType(MlirType type);
// Points *sizes at the shape of a tile, view or shared buffer; returns the
// rank.
intptr_t typeSizes(MlirType type, const int64_t **sizes);

// A #tile.layout has three arrays of coordinates: registers, lanes and warps.
MlirAttribute layoutAttrGet(const MlirAttribute parts[3]);
bool layoutAttrParts(MlirAttribute attribute, MlirAttribute parts[3]);

// The #tile.formula that holds a copy of the node.
MlirAttribute formulaAttr(const FormulaNode *node);
// Null for any other attribute.
Formula attrFormula(MlirAttribute attribute);

// The attributes of TileHostAttrs.td whose fields are attributes.
typedef enum {
  RecordNone,
  RecordFormulas,
  RecordGuard,
  RecordLet,
  RecordScratch,
  RecordZeroed,
  RecordInterface,
  RecordMemory,
  RecordScalar,
} RecordKind;
typedef struct {
  RecordKind kind;
  MlirAttribute fields[4];
} HostRecord;
MlirAttribute recordAttr(const HostRecord *record);
// Any other attribute, and a null one, gives RecordNone.
HostRecord recordOf(MlirAttribute attribute);

// Whether the op can run anywhere that its operands are, or not at all.
bool isPure(MlirOperation op);
bool isEffectFree(MlirOperation op);
bool isElementwise(MlirOperation op);

// The C API emits only errors.
void warnAt(MlirLocation location, const char *message);

// Reads MLIR text, with locations in the named file. Null after an error.
MlirModule parseModule(MlirContext context, MlirStringRef text,
                       const char *fileName);

typedef struct PassHandle PassHandle;
// From within a pass, runs a textual pipeline on the module or an op in it.
bool runNestedPipeline(PassHandle *handle, MlirOperation op,
                       const char *passes);
// Lowers the ops of the vector dialect to the LLVM dialect.
bool convertVectorDialect(MlirOperation module);

// The dialect calls these verifiers, which lib/Dialect defines.
bool verifyTileOp(MlirOperation op);
bool verifyTileAttribute(MlirOperation op, bool isOfParameter,
                         MlirNamedAttribute attribute);

// Likewise for a formula's text. Parsing gives null after reporting the fault.
void printFormulaTo(Formula formula, MlirStringCallback callback, void *data);
Formula parseFormula(MlirContext context, MlirStringRef text,
                     MlirStringCallback report, void *data);

#ifdef __cplusplus
}
#endif

#endif
