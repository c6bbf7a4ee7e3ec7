// Dialect.cpp: the generated tile dialect, and C accessors for it.

#include "tilec/Bindings/Bindings.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static StringRef bytesOf(const FormulaNode &node) {
  return {reinterpret_cast<const char *>(&node), sizeof(node)};
}
static bool operator==(const FormulaNode &a, const FormulaNode &b) {
  return bytesOf(a) == bytesOf(b);
}
static llvm::hash_code hash_value(const FormulaNode &node) {
  return hash_value(bytesOf(node));
}
static_assert(std::has_unique_object_representations_v<FormulaNode>);

namespace tile {
static LogicalResult verifyInC(Operation *op) {
  return success(verifyTileOp(wrap(op)));
}

static ParseResult parseShape(AsmParser &parser, SmallVector<int64_t> &shape,
                              Type &element) {
  return failure(parser.parseDimensionList(shape) || parser.parseType(element));
}

static void printShape(AsmPrinter &printer, ArrayRef<int64_t> shape,
                       Type element) {
  printer.printDimensionList(shape);
  printer << (shape.empty() ? "" : "x") << element;
}
} // namespace tile

#define GET_ATTRDEF_CLASSES
#include "attrdef-decls.inc"
#include "dialect-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "typedef-decls.inc"
#define GET_OP_CLASSES
#include "op-decls.inc"

#include "Directives.h"

#define GET_ATTRDEF_CLASSES
#include "attrdef-defs.inc"
#include "dialect-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "typedef-defs.inc"
#define GET_OP_CLASSES
#include "op-defs.inc"

using namespace tile;

namespace {
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    out << "layout";
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "op-defs.inc"
      >();
  addTypes<ViewType, PointerType, SharedType, RingType>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "attrdef-defs.inc"
      >();
  addInterfaces<Aliases>();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  return success(verifyTileAttribute(
      wrap(op), false,
      {wrap(attribute.getName()), wrap(attribute.getValue())}));
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned,
                                                    NamedAttribute attribute) {
  return success(verifyTileAttribute(
      wrap(op), true, {wrap(attribute.getName()), wrap(attribute.getValue())}));
}

void insertTileDialect(DialectRegistry &registry) {
  registry.insert<TileDialect>();
}

MlirType viewType(intptr_t rank, const int64_t *shape, MlirType element) {
  return wrap(ViewType::get(unwrap(element).getContext(), ArrayRef(shape, rank),
                            unwrap(element)));
}

MlirType pointerType(MlirType element) {
  return wrap(PointerType::get(unwrap(element).getContext(), unwrap(element)));
}

MlirType sharedType(const int64_t shape[2], MlirType element, int64_t along,
                    int64_t swizzle) {
  return wrap(SharedType::get(unwrap(element).getContext(), ArrayRef(shape, 2),
                              unwrap(element), along, swizzle, 0, 0));
}

MlirType withKept(MlirType type, int64_t rows, int64_t panels) {
  auto buffer = cast<SharedType>(unwrap(type));
  return wrap(SharedType::get(buffer.getContext(), buffer.getShape(),
                              buffer.getElementType(), buffer.getAlong(),
                              buffer.getSwizzle(), rows, panels));
}

int64_t keptRows(MlirType type) {
  return cast<SharedType>(unwrap(type)).getRows();
}

int64_t keptPanels(MlirType type) {
  return cast<SharedType>(unwrap(type)).getPanels();
}

MlirType ringType(MlirContext context) {
  return wrap(RingType::get(unwrap(context)));
}

bool isView(MlirType type) { return isa<ViewType>(unwrap(type)); }
bool isPointer(MlirType type) { return isa<PointerType>(unwrap(type)); }
bool isShared(MlirType type) { return isa<SharedType>(unwrap(type)); }
bool isRing(MlirType type) { return isa<RingType>(unwrap(type)); }

int64_t sharedAlong(MlirType type) {
  return cast<SharedType>(unwrap(type)).getAlong();
}

int64_t sharedSwizzle(MlirType type) {
  return cast<SharedType>(unwrap(type)).getSwizzle();
}

MlirType elementType(MlirType type) {
  return wrap(
      TypeSwitch<Type, Type>(unwrap(type))
          .Case<RankedTensorType, VectorType, ViewType, PointerType,
                SharedType>([](auto holder) { return holder.getElementType(); })
          .Default(unwrap(type)));
}

intptr_t typeSizes(MlirType type, const int64_t **sizes) {
  auto shape = TypeSwitch<Type, ArrayRef<int64_t>>(unwrap(type))
                   .Case<RankedTensorType, ViewType, SharedType>(
                       [](auto shaped) { return shaped.getShape(); })
                   .Default(ArrayRef<int64_t>());
  *sizes = shape.data();
  return shape.size();
}

MlirAttribute layoutAttrGet(const MlirAttribute parts[3]) {
  auto part = [&](int i) { return cast<ArrayAttr>(unwrap(parts[i])); };
  return wrap(LayoutAttr::get(part(0).getContext(), part(0), part(1), part(2)));
}

bool layoutAttrParts(MlirAttribute attribute, MlirAttribute parts[3]) {
  auto layout = dyn_cast_if_present<LayoutAttr>(unwrap(attribute));
  if (!layout)
    return false;
  parts[0] = wrap(layout.getRegisters());
  parts[1] = wrap(layout.getLanes());
  parts[2] = wrap(layout.getWarps());
  return true;
}

MlirAttribute formulaAttr(const FormulaNode *node) {
  return wrap(FormulaAttr::get(unwrap(node->context), *node));
}

Formula attrFormula(MlirAttribute attribute) {
  auto formula = dyn_cast_if_present<FormulaAttr>(unwrap(attribute));
  return formula ? &formula.getImpl()->node : nullptr;
}

template <class Attr, class... Fields>
static Attribute makeRecord(const HostRecord *record, Fields... indices) {
  return Attr::get(unwrap(record->fields[0]).getContext(),
                   unwrap(record->fields[indices])...);
}

MlirAttribute recordAttr(const HostRecord *record) {
  switch (record->kind) {
  case RecordFormulas:
    return wrap(makeRecord<FormulasAttr>(record, 0));
  case RecordGuard:
    return wrap(makeRecord<GuardAttr>(record, 0));
  case RecordLet:
    return wrap(makeRecord<LetAttr>(record, 0, 1));
  case RecordScratch:
    return wrap(makeRecord<ScratchAttr>(record, 0, 1));
  case RecordZeroed:
    return wrap(makeRecord<ZeroedAttr>(record, 0, 1));
  case RecordInterface:
    return wrap(makeRecord<InterfaceAttr>(record, 0, 1, 2));
  case RecordMemory:
    return wrap(makeRecord<MemoryAttr>(record, 0, 1, 2, 3));
  case RecordScalar:
    return wrap(makeRecord<ScalarAttr>(record, 0, 1, 2));
  case RecordNone:
    break;
  }
  return {};
}

// The classes are in the order of RecordKind.
template <class... Attrs> static HostRecord readRecord(Attribute attribute) {
  HostRecord record = {};
  int kind = 0, count = 0;
  if (attribute && ((kind++, isa<Attrs>(attribute)) || ...)) {
    record.kind = RecordKind(kind);
    attribute.walkImmediateSubElements(
        [&](Attribute field) { record.fields[count++] = wrap(field); },
        [](Type) {});
  }
  return record;
}

HostRecord recordOf(MlirAttribute attribute) {
  return readRecord<FormulasAttr, GuardAttr, LetAttr, ScratchAttr, ZeroedAttr,
                    InterfaceAttr, MemoryAttr, ScalarAttr>(unwrap(attribute));
}

bool isPure(MlirOperation op) { return mlir::isPure(unwrap(op)); }
bool isEffectFree(MlirOperation op) { return isMemoryEffectFree(unwrap(op)); }

bool isElementwise(MlirOperation op) {
  return unwrap(op)->hasTrait<OpTrait::Elementwise>() ||
         isa<CastOp>(unwrap(op));
}

void warnAt(MlirLocation location, const char *message) {
  emitWarning(unwrap(location), message);
}

MlirModule parseModule(MlirContext context, MlirStringRef text,
                       const char *fileName) {
  return wrap(
      parseSourceString<ModuleOp>(unwrap(text), unwrap(context), fileName)
          .release());
}
