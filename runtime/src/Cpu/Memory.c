#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): madvise.
#include "Memory.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

void *allocateAligned(size_t bytes) {
  // With small pages, each row of a large matrix costs an entry of the TLB.
  bool isHuge = bytes >= HUGE_PAGE;
  void *memory;
  if (bytes > PTRDIFF_MAX ||
      posix_memalign(&memory, isHuge ? HUGE_PAGE : ALIGNMENT, bytes + !bytes))
    return NULL;
  if (isHuge)
    madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

// It lies just before the memory that is lent.
typedef struct Loan {
  _Alignas(ALIGNMENT) struct Loan *next;
  size_t bytes;
} Loan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations; // A tree, so that a bad address can be refused.
static Loan *idleLoans;

static void lockMemory(void) { pthread_mutex_lock(&lock); }
static void unlockMemory(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void watchForks(void) {
  pthread_atfork(lockMemory, unlockMemory, unlockMemory);
}

static int compareAddresses(const void *a, const void *b) {
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

TilecCuResult cpuAllocate(TilecCuAddress *address, size_t bytes) {
  void *memory = allocateAligned(bytes);
  lockMemory();
  bool ok = memory && tsearch(memory, &allocations, compareAddresses);
  unlockMemory();
  if (!ok) {
    free(memory);
    return REFUSE_NO_MEMORY();
  }
  *address = (uintptr_t)memory;
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult cpuFree(TilecCuAddress address) {
  void *memory = (void *)(uintptr_t)address;
  lockMemory();
  bool isKnown = tdelete(memory, &allocations, compareAddresses);
  unlockMemory();
  if (!isKnown)
    return REFUSE("%p did not come from tilecAlloc on the CPU, or is freed "
                  "already",
                  memory);
  free(memory);
  return TILEC_CUDA_SUCCESS;
}

// The smallest that is large enough, or else the largest.
static Loan *takeIdleLoan(size_t bytes) {
  lockMemory();
  Loan **best = &idleLoans;
  for (Loan **place = best; *place; place = &(*place)->next) {
    size_t has = (*place)->bytes, had = (*best)->bytes;
    if (had < bytes ? has > had : has >= bytes && has < had)
      best = place;
  }
  Loan *loan = *best;
  if (loan)
    *best = loan->next;
  unlockMemory();
  return loan;
}

TilecCuResult cpuLend(TilecCuAddress *address, size_t bytes, TilecCuPool pool,
                      TilecStream stream) {
  (void)pool, (void)stream;
  Loan *loan = takeIdleLoan(bytes);
  if (!loan || loan->bytes < bytes) {
    free(loan);
    if (!(loan = allocateAligned(sizeof *loan + bytes)))
      return REFUSE_NO_MEMORY();
    loan->bytes = bytes;
  }
  *address = (uintptr_t)(loan + 1);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult cpuFreeIdle(TilecCuPool pool, size_t keptBytes) {
  (void)pool, (void)keptBytes;
  for (Loan *loan; (loan = takeIdleLoan(0));)
    free(loan);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult cpuTakeBack(TilecCuAddress address, TilecStream stream) {
  (void)stream;
  Loan *loan = (Loan *)(uintptr_t)address - 1;
  lockMemory();
  loan->next = idleLoans;
  idleLoans = loan;
  unlockMemory();
  return TILEC_CUDA_SUCCESS;
}
