// Languages.c: the rules of each source language. docs/triton.md compares them.
#include "Graph/Graph.h"
#include "Python/Python.h"
#include "TileRules.h"
#include "Triton/Triton.h"

#include <string.h>

enum { Tile, Triton };

static const Language languages[] = {
    [Tile] =
        {
            .fileEnding = ".tile",
            .file = {openTileFile, lowerFile, listTileTunables},
            .syntax = {.lookUp = lookUpInTile,
                       .otherStatement = lowerTileStatement,
                       .topLevelSetsConstants = true},
            .types = {.ownElement = tileElement,
                      .commonElement = tileCommonElement,
                      .counterElement = tileCounterElement,
                      .scanElement = tileScanElement,
                      .positionElement = ElementI64,
                      .assigned = assignedInTile},
            .arithmetic = {.operate = tileOperation,
                           .definesDivisionByZero = true,
                           .definesLongShifts = true,
                           .definesCounterLimits = true,
                           .refusesPaddedScatter = true,
                           .refusesMissingGridAxis = true},
            .wording = {.typeName = elementName,
                        .pointerFormat = "ptr[%s]",
                        .typeExample = "a type such as f32",
                        .unsupported = "is not part of the tile language"},
        },
    [Triton] =
        {
            .fileEnding = ".py",
            .file = {openTritonFile, lowerTritonFile, listTritonTunables},
            .syntax = {.lookUp = lookUpInPython,
                       .member = expectMember,
                       .otherExpr = lowerPythonExpr,
                       .otherOperation = pythonOperation,
                       .otherStatement = lowerPythonStatement,
                       .takesUnicodeNames = true,
                       .unpacksWithStars = true,
                       .unpackingDropsRest = true,
                       .admit = admitResult,
                       .otherSubscript = pythonSubscript,
                       .ignoresSpareColons = true,
                       .keepsUnrolledTargets = true,
                       .ignoresKernelResult = true,
                       .missingResultIsUndefined = true},
            .types = {.ownElement = tritonElement,
                      .commonElement = tritonCommonElement,
                      .counterElement = tritonCounterElement,
                      .scanElement = tritonScanElement,
                      .positionElement = ElementI32,
                      .assigned = assignedInTriton,
                      .negationKeepsNarrowType = true,
                      .topkWidensNarrowType = true,
                      .libdeviceGivesSigned = true,
                      .boolMovesPointer = true},
            .arithmetic = {.operate = tritonOperation,
                           .foldUnary = tritonUnary,
                           .relaxRounding = relaxRounding},
            .truth = {.logicGivesOperand = true,
                      .logicComputesBothSides = true,
                      .oneElementIsScalar = true,
                      .objectsAreTrue = true,
                      .numberMasksAtomic = true},
            .wording = {.typeName = tritonTypeName,
                        .pointerFormat = "pointer<%s>",
                        .typeExample = "a type such as tl.float32",
                        .unsupported = "is not supported here"},
        },
};

const Language *languageOf(const char *fileName) {
  const char *ending = strrchr(fileName, '.');
  for (int i = 0; ending && i < COUNT_OF(languages); i++)
    if (!strcmp(ending, languages[i].fileEnding))
      return &languages[i];
  return &languages[Tile];
}

bool isTritonFile(const char *fileName) {
  return languageOf(fileName) == &languages[Triton];
}
