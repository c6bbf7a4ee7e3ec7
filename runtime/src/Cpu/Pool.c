// Pool.c: see Pool.h.
//
// A caller hires each idle worker with one atomic operation, so callers share
// no lock, and one that finds the workers busy does its work alone. It takes
// back an offer that a worker has not yet seen, and so never waits for a thread
// to wake.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): affinity.
#include "Pool.h"
#include "Host.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

//===--- Waiting ----------------------------------------------------------===//

// Waking a thread takes tens of microseconds, longer than many kernels. So a
// waiter spins, and then yields to any thread that has no core, before it
// sleeps.
enum { SPINS = 256, AWAKE_NANOSECONDS = 200000 };

unsigned awaitChange(Signal *signal, unsigned old) {
  for (unsigned value;;) {
    for (int i = 0; i < SPINS; i++, relax())
      if ((value = signal->value) != old)
        return value;
    for (int64_t end = nanoseconds() + AWAKE_NANOSECONDS; nanoseconds() < end;
         sched_yield())
      if ((value = signal->value) != old)
        return value;
    // If it wakes to find the value changed back, more is likely to come.
    signal->sleepers++;
    if (signal->value == old)
      sleepWhile(&signal->value, old);
    signal->sleepers--;
  }
}

void wakeWaiters(Signal *signal) {
  if (signal->sleepers)
    wakeSleepers(&signal->value);
}

//===--- Workers ----------------------------------------------------------===//

typedef enum { IDLE, HIRED, OFFERED, WORKING, DONE, DISMISSED } State;

typedef struct {
  void (*work)(void *data);
  void *data;
} Job;

typedef struct Worker {
  _Alignas(CACHE_LINE) Signal state;
  Job job;
  struct Worker *hiredBefore; // By the same caller.
  pthread_t thread;
} Worker;

typedef struct {
  TilecParallelFor *run;
  void *pool;
} CallersPool;

// A kernel keeps its tiles in its workspace, whatever their size.
enum { STACK_BYTES = 2 << 20 };

static Worker workers[MAX_THREADS - 1];
static atomic_int workerCount, chosenCount, usualCount;
static atomic_bool hasCallersPool;
static CallersPool callersPool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For any change.

static bool move(Worker *worker, unsigned from, State to) {
  return atomic_compare_exchange_strong(&worker->state.value, &from, to);
}

static void tell(Worker *worker, State state) {
  worker->state.value = state;
  wakeWaiters(&worker->state);
}

static void *serve(void *data) {
  Worker *worker = data;
  pthread_setname_np(pthread_self(), "tilec");
  for (unsigned state = IDLE; state != DISMISSED;
       state = awaitChange(&worker->state, state))
    if (state == OFFERED) {
      state = IDLE; // Unless the offer still stands, it has been taken back.
      if (move(worker, OFFERED, WORKING)) {
        worker->job.work(worker->job.data);
        tell(worker, state = DONE);
      }
    }
  return NULL;
}

// Workers take none of the program's signals, and are not bound to the core of
// the thread that happened to start them.
static bool startWorker(Worker *worker) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t blocked, callers;
  sigfillset(&blocked);
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
    sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);
  *worker = (Worker){0};
  bool ok = !pthread_create(&worker->thread, &attributes, serve, worker);
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
  pthread_attr_destroy(&attributes);
  cpu_set_t cores;
  if (ok && allowedCores(&cores))
    pthread_setaffinity_np(worker->thread, sizeof cores, &cores);
  return ok;
}

// Gives how many of them there are, since the system may refuse a thread.
static int startWorkers(int wanted) {
  if (workerCount < wanted) {
    pthread_mutex_lock(&lock);
    while (workerCount < wanted && startWorker(&workers[workerCount]))
      workerCount++;
    pthread_mutex_unlock(&lock);
  }
  int count = workerCount;
  return count < wanted ? count : wanted;
}

static void lockPool(void) { pthread_mutex_lock(&lock); }
static void unlockPool(void) { pthread_mutex_unlock(&lock); }

// A child has none of the threads, and may be given other cores.
static void forgetWorkers(void) {
  workerCount = usualCount = 0;
  unlockPool();
}

__attribute__((constructor)) static void watchForks(void) {
  pthread_atfork(lockPool, unlockPool, forgetWorkers);
}

// The runtime may be part of a plugin whose code is about to be unloaded.
__attribute__((destructor)) static void dismissWorkers(void) {
  for (int i = 0; i < workerCount; i++)
    if (move(&workers[i], IDLE, DISMISSED)) {
      wakeWaiters(&workers[i].state);
      pthread_join(workers[i].thread, NULL);
    }
}

//===--- Jobs -------------------------------------------------------------===//

static void runOnWorkers(int count, Job job) {
  Worker *hired = NULL;
  int known = startWorkers(threadCount() - 1);
  for (Worker *worker = workers; count > 1 && worker < workers + known;
       worker++)
    if (move(worker, IDLE, HIRED)) {
      worker->job = job;
      worker->hiredBefore = hired;
      tell(hired = worker, OFFERED);
      count--;
    }
  job.work(job.data);
  while (hired) {
    Worker *worker = hired;
    hired = worker->hiredBefore;
    if (!move(worker, OFFERED, IDLE)) {
      awaitChange(&worker->state, WORKING);
      worker->state.value = IDLE;
    }
  }
}

static void runJob(void *job, int index) {
  (void)index;
  ((const Job *)job)->work(((const Job *)job)->data);
}

void runTogether(int count, void (*work)(void *data), void *data) {
  Job job = {work, data};
  CallersPool pool = {0};
  if (count > 1 && hasCallersPool) {
    lockPool();
    pool = callersPool;
    unlockPool();
  }
  if (pool.run)
    pool.run(pool.pool, count, runJob, &job);
  else if (count > 1)
    runOnWorkers(count, job);
  else
    work(data);
}

//===--- Settings ---------------------------------------------------------===//

int threadCount(void) {
  int count = chosenCount;
  if (!count && !(count = usualCount)) {
    count = usableCoreCount();
    usualCount = count = count < MAX_THREADS ? count : MAX_THREADS;
  }
  return count;
}

static TilecStatus setThreads(int count, int least, CallersPool pool) {
  if (count < least || count > MAX_THREADS)
    return FAIL(TILEC_ERROR_ARGUMENT,
                "the number of threads must be from %d to %d, but is %d", least,
                MAX_THREADS, count);
  lockPool();
  chosenCount = count;
  callersPool = pool;
  hasCallersPool = pool.run != NULL;
  unlockPool();
  return TILEC_OK;
}

TilecStatus tilecSetThreads(int count) {
  return about(__func__, setThreads(count, 0, (CallersPool){0}));
}

TilecStatus tilecSetThreadPool(int count, TilecParallelFor *run, void *pool) {
  REQUIRE(run);
  return about(__func__, setThreads(count, 1, (CallersPool){run, pool}));
}
