#include "Threads.h"

#include <pthread.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned generation = 1; // One more in a child than in its parent.
static int compiles, waitingForks;

static void beforeFork(void) {
  pthread_mutex_lock(&mutex);
  waitingForks++;
  while (compiles)
    pthread_cond_wait(&changed, &mutex);
  waitingForks--;
}

static void unlockAndWake(void) {
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&mutex);
}

static void inChild(void) {
  generation++;
  waitingForks = 0;
  changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  pthread_mutex_unlock(&mutex);
}

static void watchForks(void) {
  pthread_atfork(beforeFork, unlockAndWake, inChild);
}

static void lock(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watchForks);
  pthread_mutex_lock(&mutex);
}

TilecStatus takeTurn(Session *session, Turn *turn, StopFlag stop) {
  lock();
  // Setting the flag wakes nobody, so it is looked at every second.
  while (turn->takenIn == generation && !mustStop(stop))
    pthread_cond_timedwait(&changed, &mutex,
                           &(struct timespec){time(NULL) + 1});
  bool isFree = turn->takenIn != generation;
  turn->takenIn = generation;
  pthread_mutex_unlock(&mutex);
  return isFree ? TILEC_OK
                : failWith(session, TILEC_ERROR_FAULT,
                           "the run was stopped before it began");
}

void endTurn(Turn *turn) {
  lock();
  turn->takenIn = 0;
  unlockAndWake();
}

TilecStatus enterCompiler(Work *work, void *data) {
  lock();
  while (waitingForks)
    pthread_cond_wait(&changed, &mutex);
  compiles++;
  pthread_mutex_unlock(&mutex);
  TilecStatus status = enterLibrary(work, data);
  lock();
  compiles--;
  unlockAndWake();
  return status;
}
