// Copy.c: cp.async, bulk copies without a tensor map, and their groups.
#include "Machine.h"

#include <string.h>

enum { BulkAlign = 16 };

uint32_t simOpenTicket(Warp *warp, int lane, Queue queue) {
  TicketQueue *tickets = &warp->queues[queue][lane];
  if (!tickets->open)
    tickets->open = simNewTicket(warp);
  tickets->newestPc = warp->pc;
  return tickets->newestUsed = tickets->open;
}

uint32_t simCloseTicket(Warp *warp, int lane, Queue queue, bool endsGroup) {
  TicketQueue *tickets = &warp->queues[queue][lane];
  uint32_t ticket = tickets->open ? tickets->open : simNewTicket(warp);
  Ticket *all = warp->cluster->tickets.at;
  all[ticket].endsGroup = endsGroup;
  tickets->groups += endsGroup;
  if (tickets->first)
    all[tickets->last].next = ticket;
  else
    tickets->first = ticket;
  tickets->open = 0;
  return tickets->last = ticket;
}

// From now on the oldest copies count as accesses by the lane itself.
static void finishOldest(Warp *warp, int lane, TicketQueue *tickets) {
  Ticket *ticket = &warp->cluster->tickets.at[tickets->first];
  ticket->agent = threadOf(warp, lane);
  ticket->time = warp->time;
  tickets->groups -= ticket->endsGroup;
  tickets->first = ticket->next;
}

void simFinishTickets(Warp *warp, int lane, Queue queue, uint32_t last) {
  TicketQueue *tickets = &warp->queues[queue][lane];
  while (tickets->first && tickets->first <= last)
    finishOldest(warp, lane, tickets);
}

static void commit(Warp *warp, Queue queue) {
  FOR_EACH_LANE (lane, warp->active)
    simCloseTicket(warp, lane, queue, true);
}

static void awaitGroups(Warp *warp, Queue queue, uint32_t mayRemain) {
  FOR_EACH_LANE (lane, warp->active)
    while (warp->queues[queue][lane].groups > mayRemain)
      finishOldest(warp, lane, &warp->queues[queue][lane]);
}

static void runCommit(Warp *warp, const Instruction *in) {
  (void)in;
  commit(warp, QueueCopies);
}

static void runWaitGroup(Warp *warp, const Instruction *in) {
  awaitGroups(warp, QueueCopies, sourceLanes(warp, in, 0)[0]);
}

static void runWaitAll(Warp *warp, const Instruction *in) {
  runCommit(warp, in);
  awaitGroups(warp, QueueCopies, 0);
}

static void runBulkCommit(Warp *warp, const Instruction *in) {
  (void)in;
  commit(warp, QueueBulkReads);
  commit(warp, QueueBulkWrites);
}

static void runBulkWait(Warp *warp, const Instruction *in) {
  uint32_t mayRemain = sourceLanes(warp, in, 0)[0];
  awaitGroups(warp, QueueBulkReads, mayRemain);
  if (!(in->flags & FlagRead))
    awaitGroups(warp, QueueBulkWrites, mayRemain);
}

static Access ticketAccess(Warp *warp, int lane, unsigned flags,
                           uint32_t ticket) {
  return (Access){warp, lane, flags | AccessByTicket, ticket,
                  warp->clocks[lane]};
}

// The fourth operand is the bytes to read, or a predicate that asks for none.
static uint32_t sourceBytes(const Warp *warp, const Instruction *in, int lane,
                            uint32_t bytes) {
  const Operand *operand = &in->operands[3];
  if (in->operandCount - ((in->flags & FlagCacheHint) != 0) < 4)
    return bytes;
  if (operand->isPredicate)
    return predicateOf(warp, operand, lane) ? 0 : bytes;
  return lanesOf(warp, operand->reg)[lane];
}

static void runCopy(Warp *warp, const Instruction *in) {
  uint32_t bytes = sourceLanes(warp, in, 2)[0], addresses[WarpSize];
  if (bytes != 4 && bytes != 8 && bytes != 16)
    simFault(warp, -1, "cp.async copies 4, 8 or 16 bytes, not %u", bytes);
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t ticket = simOpenTicket(warp, lane, QueueCopies);
    uint32_t present = sourceBytes(warp, in, lane, bytes);
    if (present > bytes)
      simFault(warp, lane, "cp.async reads %u bytes to copy %u", present,
               bytes);
    uint8_t data[16] = {0};
    if (present) {
      Place from =
          simLocate(warp, lane, SpaceGlobal,
                    addressOf(warp, &in->operands[1], lane), present, bytes);
      Access read = ticketAccess(warp, lane, 0, ticket);
      simRead(&read, from, present);
      memcpy(data, from.host, present);
    }
    Place to = simLocate(warp, lane, SpaceShared,
                         addressOf(warp, &in->operands[0], lane), bytes, bytes);
    Access write = ticketAccess(warp, lane, AccessWrite, ticket);
    simWrite(&write, to, data, bytes);
    addresses[lane] = to.address;
  }
  simCountConflicts(warp, warp->active, addresses, (int)bytes);
}

static BulkCopy startLoadTo(Warp *warp, int lane, Space space, uint64_t address,
                            uint64_t mbarrierAddress, uint32_t bytes,
                            int align) {
  Place to = simLocate(warp, lane, space, address, bytes, align);
  Mbarrier *mbarrier = simFindMbarrier(warp, lane, space, mbarrierAddress);
  if (mbarrier->block != to.block)
    simFault(warp, lane, "the data and the mbarrier are in different blocks");
  uint32_t ticket = simPostBytes(warp, lane, mbarrier, bytes);
  return (BulkCopy){
      ticketAccess(warp, lane, AccessAsyncProxy, ticket),
      ticketAccess(warp, lane, AccessAsyncProxy | AccessWrite, ticket), to,
      to.block == warp->block};
}

int simStartBulkLoad(Warp *warp, int lane, const Instruction *in,
                     uint32_t bytes, int align,
                     BulkCopy copies[MaxClusterSize]) {
  uint64_t to = addressOf(warp, &in->operands[0], lane);
  uint64_t mbarrier = addressOf(warp, &in->operands[3], lane);
  if (!(in->flags & FlagMulticast)) {
    copies[0] =
        startLoadTo(warp, lane, in->spaces[0], to, mbarrier, bytes, align);
    return 1;
  }
  int count = 0;
  FOR_EACH_LANE (rank, (uint16_t)sourceLanes(warp, in, 4)[lane])
    copies[count++] =
        startLoadTo(warp, lane, SpaceCluster, clusterAddress(to, rank),
                    clusterAddress(mbarrier, rank), bytes, align);
  return count;
}

BulkCopy simStartBulkStore(Warp *warp, int lane, const Operand *source,
                           uint32_t bytes, int align) {
  uint32_t read = simOpenTicket(warp, lane, QueueBulkReads);
  uint32_t write = simOpenTicket(warp, lane, QueueBulkWrites);
  return (BulkCopy){
      ticketAccess(warp, lane, AccessAsyncProxy, read),
      ticketAccess(warp, lane, AccessAsyncProxy | AccessWrite, write),
      simLocate(warp, lane, SpaceShared, addressOf(warp, source, lane), bytes,
                align),
      true};
}

void simBulkStore(const BulkCopy *copy, const Instruction *in, PtxType type,
                  Place to, Place from, uint64_t bytes) {
  simRead(&copy->read, from, bytes);
  if (!in->mode && !in->logic) {
    simWrite(&copy->write, to, from.host, bytes);
    return;
  }
  Access update = copy->write;
  update.flags |= AccessStrong;
  int step = ptxTypeBytes(type);
  for (uint64_t at = 0; at < bytes; at += step) {
    uint64_t old = 0, value = 0;
    memcpy(&old, to.host + at, step);
    memcpy(&value, from.host + at, step);
    value = simCombine(in, type, SpaceGlobal, old, value);
    simWrite(&update, placeAfter(to, at), &value, step);
  }
}

static uint32_t bulkBytes(Warp *warp, int lane, const Instruction *in) {
  uint32_t bytes = sourceLanes(warp, in, 2)[lane];
  if (bytes % BulkAlign)
    simFault(warp, lane,
             "misaligned: a bulk copy of %u bytes, no multiple of 16", bytes);
  return bytes;
}

static void runBulkLoad(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t bytes = bulkBytes(warp, lane, in);
    Place from =
        simLocate(warp, lane, in->spaces[1],
                  addressOf(warp, &in->operands[1], lane), bytes, BulkAlign);
    BulkCopy copies[MaxClusterSize];
    int count = simStartBulkLoad(warp, lane, in, bytes, BulkAlign, copies);
    for (int i = 0; i < count; i++) {
      if (copies[i].watchesRead || from.space == SpaceShared)
        simRead(&copies[i].read, from, bytes);
      simWrite(&copies[i].write, copies[i].shared, from.host, bytes);
    }
  }
}

static void runBulkStore(Warp *warp, const Instruction *in) {
  FOR_EACH_LANE (lane, warp->active) {
    uint32_t bytes = bulkBytes(warp, lane, in);
    Place to =
        simLocate(warp, lane, SpaceGlobal,
                  addressOf(warp, &in->operands[0], lane), bytes, BulkAlign);
    BulkCopy copy =
        simStartBulkStore(warp, lane, &in->operands[1], bytes, BulkAlign);
    simBulkStore(&copy, in, in->types[0], to, copy.shared, bytes);
  }
}

const char *simVerifyBulkLoad(const Instruction *in) {
  if ((in->spaces[0] != SpaceShared && in->spaces[0] != SpaceCluster) ||
      !in->spaces[1])
    return "must name a source, and shared memory as its destination";
  return in->flags & FlagMulticast && in->operandCount < 5 ? "needs a mask"
                                                           : NULL;
}

static const char *verifyImmediate(const Instruction *in) {
  return in->operands[0].reg < 0 ? NULL : "needs a constant";
}

#define COPY_WORDS                                                             \
  "shared shared::cta global L2::64B L2::128B L2::256B L2::cache_hint"

const Opcode ptxCopyOpcodes[] = {
    {"cp.async.ca", runCopy, "aas?ss", .words = COPY_WORDS},
    {"cp.async.cg", runCopy, "aas?ss", .words = COPY_WORDS},
    {"cp.async.commit_group", runCommit, ""},
    {"cp.async.wait_group", runWaitGroup, "s", .verify = verifyImmediate},
    {"cp.async.wait_all", runWaitAll, ""},
    {"cp.async.bulk.global.shared::cta.bulk_group", runBulkStore, "aas?s",
     .words = "L2::cache_hint", NeedsSm90},
    {"cp.reduce.async.bulk.global.shared::cta.bulk_group", runBulkStore,
     "aas?s", 1, IntegerTypes | RealTypes,
     "add min max inc dec and or xor noftz L2::cache_hint", NeedsSm90,
     simNeedsMode},
    {"cp.async.bulk", runBulkLoad, "aasa?ss",
     .words = "shared::cta shared::cluster global mbarrier::complete_tx::bytes "
              "multicast::cluster L2::cache_hint",
     NeedsSm90, simVerifyBulkLoad},
    {"cp.async.bulk.commit_group", runBulkCommit, "", .traits = NeedsSm90},
    {"cp.async.bulk.wait_group", runBulkWait, "s", .words = "read", NeedsSm90,
     verifyImmediate},
    {0},
};
