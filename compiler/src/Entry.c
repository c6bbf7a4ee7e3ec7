#include "Entry.h"

#include "tilec/Hardware/Targets.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>

// The front end recurses as deeply as the source nests.
enum { StackBytes = 64 << 20 };

// Each thread keeps the texts of its latest call.
enum { Messages, Printed, KeyCount };
static pthread_key_t keys[KeyCount];
static bool hasKeys;

static void makeKeys(void) {
  hasKeys = !pthread_key_create(&keys[Messages], free) &&
            !pthread_key_create(&keys[Printed], free);
}

static char *keptText(int key) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, makeKeys);
  return hasKeys ? pthread_getspecific(keys[key]) : NULL;
}

// Takes the text over.
static void keepText(int key, Text text) {
  char *old = keptText(key);
  free(hasKeys && !pthread_setspecific(keys[key], text.data) ? old : text.data);
}

const char *tilecCompilerMessages(void) {
  return textString(&(Text){keptText(Messages)});
}

const char *tilecHostPrinted(void) {
  return textString(&(Text){keptText(Printed)});
}

const char *tilecCompilerVersion(void) { return TILEC_VERSION_TEXT; }

const char *tilecTargetForGpu(int major, int minor) {
  return targetForGpu(10 * major + minor)->name;
}

typedef struct {
  Work *work;
  void *data;
  Session session;
  TilecStatus status;
} Task;

// The caller may write decimal commas, or flush subnormals to zero. Neither
// must change what a kernel means.
static void *runTask(void *data) {
  Task *task = data;
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  locale_t theirLocale = uselocale(plain);
  fenv_t theirFloats;
  fegetenv(&theirFloats);
  fesetenv(FE_DFL_ENV);
  task->status = task->work(&task->session, task->data);
  fesetenv(&theirFloats);
  uselocale(theirLocale);
  if (plain)
    freelocale(plain);
  return NULL;
}

TilecStatus enterLibrary(Work *work, void *data) {
  Task task = {work, data};
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, StackBytes);
  if (pthread_create(&thread, &attributes, runTask, &task))
    runTask(&task);
  else
    pthread_join(thread, NULL);
  pthread_attr_destroy(&attributes);

  arenaFree(&task.session.arena);
  keepText(Messages, task.session.messages);
  keepText(Printed, task.session.printed);
  return task.status;
}

static void addLine(Session *session, const char *severity, const char *format,
                    va_list arguments) {
  textFormat(&session->messages, "tilec: %s: ", severity);
  textFormatList(&session->messages, format, arguments);
  textFormat(&session->messages, "\n");
}

TilecStatus failWith(Session *session, TilecStatus status, const char *format,
                     ...) {
  va_list arguments;
  va_start(arguments, format);
  addLine(session, "error", format, arguments);
  va_end(arguments);
  return status;
}

void warnOf(Session *session, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  addLine(session, "warning", format, arguments);
  va_end(arguments);
}

TilecStatus fromRuntime(Session *session, TilecStatus status) {
  return status == TILEC_OK
             ? TILEC_OK
             : failWith(session, status, "%s", tilecErrorMessage());
}
