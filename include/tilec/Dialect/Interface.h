// Interface.h: what a caller sees of a kernel or a graph, a #tile.interface.
#ifndef TILEC_DIALECT_INTERFACE_H
#define TILEC_DIALECT_INTERFACE_H

#include "tilec/Dialect/Element.h"
#include "tilec/Dialect/Formula.h"
#include "tilec/IR/Builder.h"

// The most kernels and graphs that a launch description can hold.
enum { MaxKernels = 4096 };

typedef enum { PassedView, PassedPointer, PassedScalar } Passing;

// A parameter, as the interface declares it.
typedef struct {
  Passing kind;
  const char *name;
  Element element;
  bool isRead, isWritten;
  int rank;
  Formula size[MaxViewRank];
  MlirAttribute initial; // A scalar's default, an i64 or an f64; or null.
} Formal;
typedef VEC(Formal) Formals;

typedef struct {
  const char *name;
  Formals formals;
  Formulas assertions;
} Interface;

// False unless the attribute is a well-formed #tile.memory or #tile.scalar.
bool readFormal(MlirAttribute attribute, Formal *formal);
bool sameFormal(const Formal *a, const Formal *b);
const char *accessName(const Formal *formal);
// The type of a view, whose axes are fixed where their sizes are numbers.
MlirType viewOfSizes(int rank, const Formula *sizes, MlirType element);
// Null if the interface has no such parameter.
const Formal *formalNamed(const Interface *interface, const char *name);

// Each takes a kernel's function or a graph. Any other op, and a null one, has
// a null interface with a null name.
MlirAttribute interfaceAttrOf(MlirOperation op);
Interface interfaceOf(Arena *arena, MlirOperation op);
// It is interned, so the functions of one kernel give one address.
const char *interfaceName(MlirOperation op);
void setInterface(Arena *arena, MlirOperation op, const Interface *interface);
// For a function with an argument for each formal. It also sets the symbol, the
// type, and each argument's name and shape, in place of all its attributes.
void declareInterface(Arena *arena, MlirOperation kernel,
                      const Interface *interface);

// Whether the op, which may be null, is a function of the named kernel.
bool isVariantOf(MlirOperation op, const char *kernel);
// The first function of the named kernel, or null.
MlirOperation findKernel(MlirOperation module, const char *name);
// Only graphs can call such a kernel.
static inline bool isPrivate(MlirOperation kernel) {
  return hasAttr(kernel, AttrPrivate);
}

#endif
