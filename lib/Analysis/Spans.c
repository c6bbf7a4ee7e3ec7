#include "tilec/Analysis/Spans.h"

static intptr_t numberOps(Arena *arena, MlirOperation op, intptr_t next,
                          Map *spans) {
  Span *span = ARENA_NEW(arena, Span);
  span->start = next++;
  for (intptr_t i = 0; i < mlirOperationGetNumRegions(op); i++)
    FOR_EACH_OP (nested, blockOf(op, i))
      next = numberOps(arena, nested, next, spans);
  span->end = next - 1;
  mapSet(spans, op.ptr, span);
  return next;
}

Map findSpans(Arena *arena, MlirOperation root) {
  Map spans = {arena};
  numberOps(arena, root, 0, &spans);
  return spans;
}

intptr_t endOfUse(const Map *spans, MlirValue value, MlirOperation user) {
  intptr_t end = spanOf(spans, user).start;
  for (MlirOperation op = parentOf(user); !isDefinedWithin(value, op);
       op = parentOf(op))
    if (opKind(op) != OpIf)
      end = spanOf(spans, op).end + 1;
  return end;
}
