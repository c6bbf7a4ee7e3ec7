#include "Check.h"

// A buffer that is also read may well be updated only in part.
static bool isOutput(const Buffer *buffer) {
  return buffer->access == TILEC_ACCESS_WRITE;
}

static void noteUnwritten(Arena *arena, const Buffer *buffer, Snapshot snapshot,
                          const Footprint *footprint, Text *notes) {
  int64_t unwritten = 0, first = 0;
  for (int64_t row = 0; row < buffer->rowCount; row++) {
    int64_t start =
        (bufferRow(buffer, snapshot, row) - bufferRow(buffer, snapshot, 0)) /
        buffer->type.bytes;
    for (int64_t i = 0; i < buffer->rowLength; i++)
      if (!footprint->isWritten[start + i] && !unwritten++)
        first = row * buffer->rowLength + i;
  }
  if (unwritten)
    textFormat(notes,
               "note: %lld of the %lld elements of '%s' %s never written; the "
               "first is %s\n",
               (long long)unwritten, (long long)buffer->count, buffer->name,
               unwritten == 1 ? "was" : "were",
               elementText(arena, buffer, first));
}

bool interpretAndCheck(Reference *reference, Call *call, Snapshot snapshot,
                       bool isSerial, const char **notes) {
  Arena *arena = call->arena;
  if (!bindSnapshot(call, snapshot))
    return false;
  RaceSearch search = {isSerial};
  FOR_EACH (buffer, call->buffers)
    if (isOutput(buffer))
      VEC_PUSH(arena, search.footprints,
               {buffer->memory[snapshot] + buffer->start, buffer->span,
                buffer->type.bytes, ARENA_ARRAY(arena, bool, buffer->span)});
  reference->program.races = &search;
  bool ok = interpretBoundCall(reference, call);
  reference->program.races = NULL;

  Text text = {0};
  const Footprint *footprint = search.footprints.at;
  FOR_EACH (buffer, call->buffers)
    if (ok && footprint && isOutput(buffer))
      noteUnwritten(arena, buffer, snapshot, footprint++, &text);
  *notes = textToArena(&text, arena);
  return ok;
}
