// Conflicts.c: find the earlier calls that each call must wait for.
//
// The distinct footprints are the leaves of a binary tree, in which each node
// has a band that encloses those below. A leaf remembers who has used it. A
// search skips what is apart from it, and takes a subtree that it covers whole,
// as one join; a write also empties that subtree, since whoever would conflict
// with it now waits for the writer. A search that runs out of credit takes
// whole subtrees too. That may add waits, and bounds the time for any pattern.
#include "Dag.h"

#include <stdlib.h>
#include <string.h>

// A search pays for each node at which it goes both ways. What is unspent is
// kept.
enum { FIRST_CREDIT = 1 << 19, CREDIT_PER_USE = 128 };

// Searches that find more than a few vertices share a join if they agree.
enum { FEW = 4, RECENT_JOINS = 1024 };

#define NOBODY UINT32_MAX
#define STALE (UINT32_MAX - 1)

typedef enum { WRITERS, USERS } Party;

// What a search makes of a node. It waits for the last two kinds whole.
typedef enum { UNUSED, APART, PARTLY_MET, MET, COVERED } Finding;

typedef struct {
  Band enclosure;
  Finding finding; // Of the latest search that came here.
  uint32_t
      vertices[2]; // For each party: NOBODY, STALE, or one that follows it.
} Node;

typedef struct {
  Dag *dag;
  uint32_t firstLeaf; // The root is node 1, and node i has 2i and 2i + 1.
  Node *nodes;
  Footprint *leaves;
  uint32_t *leafOfUse, *queue;
  uint64_t credit;
  Numbers waits;
  uint32_t recentJoins[RECENT_JOINS];
} Tree;

//===--- Building the tree ------------------------------------------------===//

static int compareUses(const void *a, const void *b) {
  return compareFootprints((*(const Use *const *)a)->footprint,
                           (*(const Use *const *)b)->footprint);
}

// Fills `leaves` and `leafOfUse`, and gives the number of leaves.
static bool findLeaves(Tree *t, const Use *uses, size_t useCount,
                       uint32_t *count) {
  const Use **sorted = (const Use **)calloc(useCount + 1, sizeof *sorted);
  if (!sorted)
    return false;
  for (size_t i = 0; i < useCount; i++)
    sorted[i] = &uses[i];
  qsort((void *)sorted, useCount, sizeof *sorted, compareUses);
  for (size_t i = 0; i < useCount; i++) {
    if (!i || compareFootprints(t->leaves[*count - 1], sorted[i]->footprint))
      t->leaves[(*count)++] = sorted[i]->footprint;
    t->leafOfUse[sorted[i] - uses] = *count - 1;
  }
  free((void *)sorted);
  return true;
}

static bool buildTree(Tree *t, const Use *uses, size_t useCount) {
  uint32_t count = 0;
  t->leaves = calloc(useCount + 1, sizeof *t->leaves);
  t->leafOfUse = calloc(useCount + 1, sizeof *t->leafOfUse);
  if (!t->leaves || !t->leafOfUse || !findLeaves(t, uses, useCount, &count))
    return false;
  for (t->firstLeaf = 1; t->firstLeaf < count;)
    t->firstLeaf *= 2;
  t->nodes = calloc(t->firstLeaf, 2 * sizeof *t->nodes);
  t->queue = calloc(t->firstLeaf, 2 * sizeof *t->queue);
  if (!t->nodes || !t->queue)
    return false;
  // Spare leaves repeat the last one's band, and are never used.
  for (uint32_t i = 2 * t->firstLeaf - 1; count && i; i--) {
    uint32_t leaf = i - t->firstLeaf;
    t->nodes[i] = (Node){i >= t->firstLeaf
                             ? *t->leaves[leaf < count ? leaf : count - 1].bands
                             : enclose(&t->nodes[2 * i].enclosure,
                                       &t->nodes[2 * i + 1].enclosure),
                         .vertices = {NOBODY, NOBODY}};
  }
  return true;
}

//===--- Who has used a subtree -------------------------------------------===//

static uint32_t joinTwo(Tree *t, uint32_t a, uint32_t b) {
  if (a == NOBODY || a == b)
    return b;
  return b == NOBODY ? a : addVertex(t->dag, JOIN, (uint32_t[]){a, b}, 2);
}

static uint32_t vertexFor(Tree *t, uint32_t node, Party party) {
  uint32_t *vertex = &t->nodes[node].vertices[party];
  if (*vertex == STALE) {
    uint32_t left = vertexFor(t, 2 * node, party);
    *vertex = joinTwo(t, left, vertexFor(t, 2 * node + 1, party));
  }
  return *vertex;
}

static void markAncestors(Tree *t, uint32_t node, Party party) {
  for (; node > 1; node /= 2) {
    bool isEmpty = t->nodes[node].vertices[party] == NOBODY &&
                   t->nodes[node ^ 1].vertices[party] == NOBODY;
    uint32_t *parent = &t->nodes[node / 2].vertices[party];
    if (*parent == STALE && !isEmpty)
      return;
    *parent = isEmpty ? NOBODY : STALE;
  }
}

static void emptySubtree(Tree *t, uint32_t node) {
  uint32_t *vertices = t->nodes[node].vertices;
  if (vertices[USERS] == NOBODY)
    return;
  vertices[WRITERS] = vertices[USERS] = NOBODY;
  if (node < t->firstLeaf) {
    emptySubtree(t, 2 * node);
    emptySubtree(t, 2 * node + 1);
  }
}

static void noteUse(Tree *t, uint32_t node, uint32_t vertex, bool writes) {
  uint32_t *vertices = t->nodes[node].vertices;
  // The call follows the leaf's writer, and if it writes, its readers too.
  bool followsAll = writes || vertices[USERS] == vertices[WRITERS];
  vertices[USERS] = followsAll ? vertex : joinTwo(t, vertices[USERS], vertex);
  markAncestors(t, node, USERS);
  if (writes) {
    vertices[WRITERS] = vertex;
    markAncestors(t, node, WRITERS);
  }
}

//===--- Searching --------------------------------------------------------===//

// Replaces the waits from `first` on with one join.
static void joinWaits(Tree *t, uint32_t first) {
  const uint32_t *waits = t->waits.at + first;
  uint32_t count = t->waits.count - first, hash = 0;
  for (uint32_t i = 0; i < count; i++)
    hash = (hash + waits[i]) * 0x9E3779B1u;
  // No join is vertex 0, since it has something to wait for.
  uint32_t *recent = &t->recentJoins[(hash >> 16) % RECENT_JOINS];
  Waits known = {0};
  if (*recent && !hasFailed(t->dag))
    known = waitsOf(t->dag, *recent);
  if (!known.at || known.count != count ||
      memcmp(known.at, waits, count * sizeof *waits) != 0)
    *recent = addVertex(t->dag, JOIN, waits, count);
  t->waits.count = first;
  push(&t->waits, *recent);
}

static Finding examine(const Tree *t, uint32_t node, const Use *use,
                       Party party) {
  if (t->nodes[node].vertices[party] == NOBODY)
    return UNUSED;
  bool isLeaf = node >= t->firstLeaf;
  Footprint held = isLeaf ? t->leaves[node - t->firstLeaf]
                          : (Footprint){&t->nodes[node].enclosure, 1};
  if (areApart(use->footprint, held))
    return APART;
  if (covers(use->footprint, held))
    return COVERED;
  return isLeaf ? MET : PARTLY_MET;
}

// Goes level by level, so that a search without credit is coarse everywhere.
// Returns how many nodes of the queue it has visited.
static uint32_t visit(Tree *t, const Use *use, Party party) {
  uint32_t count = 0;
  t->credit += CREDIT_PER_USE;
  t->queue[count++] = 1;
  t->nodes[1].finding = examine(t, 1, use, party);
  for (uint32_t i = 0; i < count; i++) {
    uint32_t node = t->queue[i];
    if (t->nodes[node].finding != PARTLY_MET)
      continue;
    bool forks = true;
    for (uint32_t child = 2 * node; child <= 2 * node + 1; child++)
      forks &=
          (t->nodes[child].finding = examine(t, child, use, party)) > APART;
    if (forks && !t->credit) {
      t->nodes[node].finding = MET;
      continue;
    }
    t->credit -= forks;
    t->queue[count++] = 2 * node;
    t->queue[count++] = 2 * node + 1;
  }
  // A column meets every row, though it covers none.
  for (uint32_t i = count - 1; i; i -= 2) {
    Finding left = t->nodes[t->queue[i - 1]].finding;
    Finding right = t->nodes[t->queue[i]].finding;
    if ((left == UNUSED || left >= MET) && (right == UNUSED || right >= MET))
      t->nodes[t->queue[i] / 2].finding = MET;
  }
  return count;
}

static void search(Tree *t, const Use *use) {
  Party party = use->writes ? USERS : WRITERS;
  uint32_t first = t->waits.count, count = visit(t, use, party);
  for (const uint32_t *node = t->queue; node < t->queue + count; node++)
    if (t->nodes[*node].finding >= MET && t->nodes[*node / 2].finding != MET)
      push(&t->waits, vertexFor(t, *node, party));
  if (t->waits.count - first > FEW)
    joinWaits(t, first);
  for (const uint32_t *node = t->queue; node < t->queue + count; node++)
    if (use->writes && t->nodes[*node].finding == COVERED) {
      emptySubtree(t, *node);
      markAncestors(t, *node, WRITERS);
      markAncestors(t, *node, USERS);
    }
}

bool findConflicts(const Use *uses, size_t useCount, size_t callCount,
                   Dag *dag) {
  Tree t = {dag, .credit = FIRST_CREDIT};
  bool ok = useCount < INT32_MAX / 2 && callCount < INT32_MAX / 2 &&
            buildTree(&t, uses, useCount);
  size_t end = 0;
  for (uint32_t call = 0; ok && call < callCount; call++) {
    size_t first = end;
    t.waits.count = 0;
    for (; end < useCount && uses[end].call == call; end++)
      search(&t, &uses[end]);
    uint32_t vertex = addVertex(dag, call, t.waits.at, t.waits.count);
    for (size_t i = first; i < end; i++)
      noteUse(&t, t.firstLeaf + t.leafOfUse[i], vertex, uses[i].writes);
    ok = !hasFailed(dag) && !t.waits.hasFailed;
  }
  free(t.nodes);
  free(t.leaves);
  free(t.leafOfUse);
  free(t.queue);
  free(t.waits.at);
  return ok;
}
