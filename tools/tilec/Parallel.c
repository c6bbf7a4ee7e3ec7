#include "Parallel.h"

#include "tilec/Support/Bits.h"
#include "tilec/Support/Cores.h"

#include <pthread.h>
#include <stdbool.h>

enum { MaxThreads = 32, LeastShare = 1 << 18 };

typedef struct {
  RangeWork *work;
  void *data;
  int64_t from, to;
  pthread_t thread;
  bool hasThread;
} Share;

static void *doShare(void *data) {
  Share *share = data;
  share->work(share->data, share->from, share->to);
  return NULL;
}

void inParallel(int64_t count, RangeWork *work, void *data) {
  Share shares[MaxThreads];
  int64_t threads =
      minInt(minInt(coreCount(), MaxThreads), count / LeastShare + 1);
  int64_t each = ceilDiv(count, threads);
  for (int64_t i = 0; i < threads; i++) {
    Share *share = &shares[i];
    *share = (Share){work, data, i * each, minInt((i + 1) * each, count)};
    share->hasThread =
        i > 0 && pthread_create(&share->thread, NULL, doShare, share) == 0;
  }
  for (int64_t i = 0; i < threads; i++) {
    if (shares[i].hasThread)
      pthread_join(shares[i].thread, NULL);
    else
      doShare(&shares[i]);
  }
}
