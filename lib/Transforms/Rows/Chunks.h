// Chunks.h: share a program's long axis among any number of blocks.
//
// Each block holds one chunk of the axis in registers. For a reduction or a
// scan, it publishes its partial result in global memory, and waits for those
// that it needs (Partials.c). So the data is read once, by the whole GPU.
//
// Nothing promises that the other blocks are running. A block that has waited
// too long therefore starts again on the chunk that it lacks, publishes that,
// and comes back to its own:
//
//   chunk = own
//   while chunk >= 0:
//     %x = tile.load x[chunk]
//     %sum, missing = exchange(tile.reduce %x)
//     if missing >= 0:      chunk = missing
//     elif chunk != own:    chunk = own
//     else:                 tile.store %x / %sum; chunk = -1
//
// One resident block is thus enough to finish. The same instructions compute a
// partial result whoever runs them, so results never depend on timing.
#ifndef TILEC_TRANSFORMS_CHUNKS_H
#define TILEC_TRANSFORMS_CHUNKS_H

#include "Lengths.h"

// The values are i32. Chunks count from where the kernel's scans start.
typedef struct {
  const Lengths *lengths;
  Formula count;      // Of a program's chunks.
  MlirValue program;  // Its number in the grid.
  MlirValue own;      // The chunk whose results this block stores.
  MlirValue chunk;    // The one that it is working on.
  MlirValue last;     // count - 1.
  MlirValue patience; // How many more times it polls for a partial result.
  Formula words;      // The scratch memory that exchanges take so far.
  Values missing;     // From each exchange: a chunk that it lacked, or -1.
  MlirValue ownMax;   // Of an online sum, while it waits for that sum.
} Chunks;

// Says why not, in a remark.
bool canChunk(const Lengths *lengths);
// Whether the op is a reduction, a fold, a scan or a top-k along a long axis.
bool needsExchange(const Lengths *lengths, MlirOperation op);
// Whether every block needs the op's total, and not only the last.
bool isNeededByAll(const Lengths *lengths, MlirOperation op);
// Whether some block waits for later ones, so that all should run together.
bool waitsForLaterChunks(const Lengths *lengths);

// Call it before the kernel's first op. Returns which window of `size` places
// the block holds, an i64.
MlirValue startChunks(Chunks *c, Builder *b, const Lengths *lengths,
                      int64_t size);
// Leaves a store or an atomic to the one block whose it is.
void writeFromOwner(const Chunks *c, MlirOperation op);
// Call it when all ops have their parts.
void finishChunks(Chunks *c);

// Partials.c. Given the results of such an op on this chunk alone, returns
// those on the whole axis.
Values exchangePartials(Chunks *c, Builder *b, MlirOperation op, Values parts);
// The words of scratch memory that one partial result of the op takes.
int64_t partialWords(const Lengths *lengths, MlirOperation op);
enum { MostPartialWords = 512 };
#define PARTIALS_NAME "$partials"

// Online.c. Rewrites the first such sum, which outdates `lengths`.
OnlineSum splitOnlineSum(const Lengths *lengths);
// Combines a group's maxima and sums, where `wanted`, into one of each.
Values combineOnline(Builder *b, Arena *arena, Values entries, MlirValue wanted,
                     int axis);
// Gives the whole maximum to its users, and returns the whole sum.
MlirValue finishOnline(Builder *b, const OnlineSum *online, Values totals);

#endif
