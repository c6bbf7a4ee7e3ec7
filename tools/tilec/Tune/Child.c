#include "Child.h"

#include "../Clock.h"
#include "../Report.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool openPipe(int ends[2]) {
  return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
         fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

static void closeEnds(const Child *side) {
  close(side->input);
  close(side->output);
}

bool startChild(Child *child, ChildBody *body, const void *data) {
  int down[2] = {-1, -1}, up[2] = {-1, -1};
  fflush(NULL);
  pid_t pid = openPipe(down) && openPipe(up) ? fork() : -1;
  int cause = errno;
  Child ours = {pid, up[0], down[1]}, theirs = {0, down[0], up[1]};
  if (pid == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTTOU, SIG_IGN); // The group is not the terminal's own.
    closeEnds(&ours);
    body(&theirs, data);
    _exit(0);
  }
  closeEnds(&theirs);
  if (pid < 0) {
    closeEnds(&ours);
    return reportError("cannot start a process: %s", strerror(cause));
  }
  setpgid(pid, pid);
  *child = ours;
  return true;
}

// It leaves the process unreaped, so that its id cannot be given to another.
static bool hasEnded(pid_t pid) {
  siginfo_t info = {0};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

int stopChild(Child *child, double patience) {
  if (!child->pid)
    return 0;
  for (double end = now() + patience; now() < end && !hasEnded(child->pid);)
    rest(1e-3);
  kill(-child->pid, SIGKILL);
  int status = 0;
  while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
    continue;
  closeEnds(child);
  *child = (Child){0};
  return status;
}

const char *describeEnding(Arena *arena, int status) {
  return WIFSIGNALED(status)
             ? arenaFormat(arena, "signal %d", WTERMSIG(status))
             : arenaFormat(arena, "exit status %d", WEXITSTATUS(status));
}

bool sendBytes(const Child *other, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t sent =
        write(other->output, (const char *)data + done, bytes - done);
    if (sent < 0 && errno != EINTR)
      return false;
    done += sent > 0 ? sent : 0;
  }
  return true;
}

Receipt receiveBytes(const Child *other, double deadline, size_t bytes,
                     Text *text) {
  while (text->length < bytes) {
    struct pollfd wanted = {other->input, POLLIN};
    double left = fmin(fmax(deadline - now(), 0), 60);
    if (poll(&wanted, 1, (int)ceil(left * 1e3)) <= 0) {
      if (now() >= deadline)
        return TimedOut;
      continue;
    }
    char piece[4096];
    size_t missing = bytes - text->length;
    ssize_t length = read(other->input, piece,
                          missing < sizeof(piece) ? missing : sizeof(piece));
    if (length > 0)
      textAppend(text, piece, length);
    else if (length == 0 || errno != EINTR)
      return Ended;
  }
  return Received;
}

Receipt receiveRecord(const Child *other, double deadline, void *record,
                      size_t bytes) {
  Text text = {0};
  Receipt receipt = receiveBytes(other, deadline, bytes, &text);
  if (receipt == Received)
    memcpy(record, textString(&text), bytes);
  textFree(&text);
  return receipt;
}
