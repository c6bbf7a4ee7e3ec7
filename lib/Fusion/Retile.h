// Retile.h: computes a lifted kernel, the guest, on the tiles of another.
#ifndef TILEC_FUSION_RETILE_H
#define TILEC_FUSION_RETILE_H

#include "Lift.h"
#include "Signature.h"

typedef struct Frame Frame;

typedef struct {
  const Lifted *guest;
  Signature *signature; // Of the kernel that it goes into.
  Map origins;          // From each access that is made to the guest's touch.
  const char *obstacle; // Once it is set, what is built is of no use.
  bool mayLoop;         // Whether a reduction may get a loop of its own.
} Retiling;

// The first obstacle is kept. Returns false.
bool obstruct(Retiling *retiling, const char *obstacle);

// Whether the two calls see one piece of memory alike, or the guest could.
bool sharesView(const Lifted *guest, const Touch *own, const Window *pivot);

// Lays the guest's indices so that its touch `own` takes what the anchor's
// does. What follows is built at `b`.
Frame *placeGuest(Retiling *retiling, const Touch *own, const CallSite *anchor,
                  const Touch *pivot, Builder b);
// Builds the guest's loads and, of its stores, those for which `isKept` is set.
void buildGuest(Frame *frame, const bool *isKept);
// What the store `own` gives the elements of the anchor's touch, in its shape.
MlirValue buildStored(Frame *frame, const Touch *own, MlirValue like);
// Makes the frame compute before `loop` whatever is the same in each iteration.
void hoistFrom(Frame *frame, MlirOperation loop);

// `value` where the load is inside its view and its mask, and else its padding.
MlirValue buildPadded(Signature *signature, Builder *b, CallSite *site,
                      const Touch *load, MlirValue value);

#endif
