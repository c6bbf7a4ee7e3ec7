// Views.c: views and pointers, as scalars.

#include "Emitter.h"

static MlirValue buildAddress(Builder *b, MlirValue number) {
  return buildNamed(b, "llvm.inttoptr", addressType(b->context),
                    VALUES(number));
}

static Values newView(Emitter *e, Builder *b, int rank, MlirValue origin) {
  Values view = allocValues(e->arena, ViewAxes + rank * AxisFields);
  view.at[ViewOrigin] = origin;
  view.at[ViewExists] = buildBool(b, true);
  return view;
}

// The stride is in elements.
static void setAxis(Builder *b, Values view, int axis, MlirValue size,
                    MlirValue stride, int bytes) {
  *axisField(view, axis, AxisSize) = *axisField(view, axis, AxisHigh) = size;
  *axisField(view, axis, AxisLow) = buildI64(b, 0);
  *axisField(view, axis, AxisStride) =
      buildBinary(b, OpMulI, buildI64(b, bytes), stride);
}

Values emitMemoryParameter(Emitter *e, MlirValue memory) {
  Builder *b = &e->entry;
  Shape shape = valueShape(memory);
  Values view =
      newView(e, b, shape.rank,
              buildAddress(b, emitArgument(e, addressFormula(memory))));
  for (int axis = 0; axis < shape.rank; axis++)
    setAxis(b, view, axis,
            shape.dim[axis] == DYNAMIC_SIZE
                ? emitArgument(e, sizeFormula(memory, axis))
                : buildI64(b, shape.dim[axis]),
            axis == shape.rank - 1
                ? buildI64(b, 1)
                : emitArgument(e, strideFormula(memory, axis)),
            elementBytes(typeOf(memory)));
  return shape.rank ? view : sliceValues(view, 0, 1);
}

// Where an edge lies in a window of `size` elements that starts at `offset`.
static MlirValue buildShiftedEdge(Builder *b, MlirValue edge, MlirValue offset,
                                  MlirValue size) {
  MlirValue shifted =
      buildNamed(b, "llvm.intr.ssub.sat", typeOf(edge), VALUES(edge, offset));
  return buildBinary(b, OpMinSI, buildBinaryInt(b, OpMaxSI, shifted, 0), size);
}

MlirValue emitExtent(Emitter *e, Edge edge, MlirValue length) {
  Builder *b = &e->b;
  if (!isEdge(edge))
    return length;
  MlirValue count =
      edge.count.ptr
          ? scalarOf(e, edge.count)
          : buildShiftedEdge(
                b, *axisField(fieldsOf(e, edge.view), edge.axis, AxisHigh),
                buildResize(b, scalarOf(e, edge.index), 64, true),
                buildBinaryInt(b, OpMulI, length, edge.per));
  if (edge.per == 1 && edge.times == 1)
    return count;
  count = buildBinaryInt(
      b, OpDivUI, buildBinaryInt(b, OpAddI, count, edge.per - 1), edge.per);
  return buildBinary(b, OpMinSI, buildBinaryInt(b, OpMulI, count, edge.times),
                     length);
}

static Values emitSubview(Emitter *e, MlirOperation op) {
  Builder *b = &e->b;
  Values whole = fieldsOf(e, operandOf(op, 0));
  int rank = valueShape(operandOf(op, 0)).rank, kept = 0;
  int64_t axes[MaxRank];
  int keptRank = (int)getIntsAttr(op, "axes", axes, MaxRank);
  Values part = newView(e, b, keptRank, whole.at[ViewOrigin]);
  MlirValue *origin = &part.at[ViewOrigin], *exists = &part.at[ViewExists];
  *exists = whole.at[ViewExists];
  for (int axis = 0; axis < rank; axis++) {
    MlirValue offset = scalarOf(e, operandOf(op, 1 + axis));
    MlirValue low = *axisField(whole, axis, AxisLow),
              high = *axisField(whole, axis, AxisHigh),
              stride = *axisField(whole, axis, AxisStride);
    *origin = buildOffset(b, *origin, buildBinary(b, OpMulI, offset, stride));
    if (kept == keptRank || axes[kept] != axis) {
      *exists = buildBoth(b, *exists,
                          buildBoth(b, buildCompare(b, CmpSge, offset, low),
                                    buildCompare(b, CmpSlt, offset, high)));
      continue;
    }
    MlirValue size = buildBinaryInt(
        b, OpMaxSI, scalarOf(e, operandOf(op, 1 + rank + kept)), 0);
    *axisField(part, kept, AxisSize) = size;
    *axisField(part, kept, AxisLow) = buildShiftedEdge(b, low, offset, size);
    *axisField(part, kept, AxisHigh) = buildShiftedEdge(b, high, offset, size);
    *axisField(part, kept++, AxisStride) = stride;
  }
  return part;
}

static Values emitMadeView(Emitter *e, MlirOperation op) {
  Builder *b = &e->b;
  MadeView made = madeViewOf(op);
  int bytes = elementBytes(typeOf(made.pointer));
  Values view = newView(
      e, b, made.rank,
      buildOffset(b, scalarOf(e, made.pointer),
                  buildBinaryInt(b, OpMulI, scalarOf(e, made.offset), bytes)));
  for (int axis = 0; axis < made.rank; axis++)
    setAxis(b, view, axis,
            buildBinaryInt(b, OpMaxSI, scalarOf(e, made.size[axis]), 0),
            scalarOf(e, made.stride[axis]), bytes);
  return view;
}

static Values emitChoice(Emitter *e, MlirOperation select) {
  Values x = fieldsOf(e, operandOf(select, 1)),
         y = fieldsOf(e, operandOf(select, 2)), chosen = {0};
  MlirValue condition = scalarOf(e, operandOf(select, 0));
  for (intptr_t i = 0; i < x.count; i++)
    VEC_PUSH(e->arena, chosen, buildSelect(&e->b, condition, x.at[i], y.at[i]));
  return chosen;
}

void emitMemoryOp(Emitter *e, MlirOperation op) {
  Builder *b = &e->b;
  MlirValue result = resultOf(op);
  switch (opKind(op)) {
  case OpSubview:
    setFields(e, result, emitSubview(e, op));
    break;
  case OpMakeView:
    setFields(e, result, emitMadeView(e, op));
    break;
  case OpSelect:
    setFields(e, result, emitChoice(e, op));
    break;
  case OpDim:
    setFields(e, result,
              VALUES(*axisField(fieldsOf(e, operandOf(op, 0)),
                                getIntAttr(op, "axis", 0), AxisSize)));
    break;
  case OpAddress:
    setFields(e, result,
              VALUES(buildNamed(b, "llvm.ptrtoint", typeOf(result),
                                VALUES(scalarOf(e, operandOf(op, 0))))));
    break;
  case OpPointer:
    setFields(e, result,
              VALUES(buildAddress(b, scalarOf(e, operandOf(op, 0)))));
    break;
  default: // ub.poison, which is never used.
    setFields(e, result, VALUES(e->workspace));
  }
}
