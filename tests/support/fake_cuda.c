/* A stand-in for CUDA's driver, with two devices in use. Its copies run as late as they can: only
 * when something waits for them. It counts every use that the real driver would not survive. */

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST = 4096, NOT_READY = 600, RELAXED = 2 };

static struct { void *to; const char *from; size_t len; } copies[3][MOST];
static int queued[3], done[3];
static struct { intptr_t context; int after; } events[MOST];
static int event_count = 1;
static struct { const char *start; size_t len; } locked[MOST];
static __thread intptr_t context;
static __thread int capture_mode;

int registrations, live_registrations, live_events, faults, records_off_the_main_thread;

static int holding(const char *start, size_t len) {
  for (int at = 0; at < registrations; at++)
    if (locked[at].start <= start && start + len <= locked[at].start + locked[at].len) return at;
  return -1;
}

static void run_until(intptr_t of, int end) {
  for (; done[of] < end; done[of]++) {
    if (holding(copies[of][done[of]].from, copies[of][done[of]].len) < 0) faults++;
    else memcpy(copies[of][done[of]].to, copies[of][done[of]].from, copies[of][done[of]].len);
  }
}

void copy_later(int device, void *to, const char *from, size_t len) {
  int at = queued[device + 1]++;
  copies[device + 1][at].to = to, copies[device + 1][at].from = from, copies[device + 1][at].len = len;
}

void finish_copies(void) { run_until(1, queued[1]), run_until(2, queued[2]); }

int cuInit(unsigned flags) { return flags; }
int cuDeviceGetCount(int *count) { return *count = 3, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *flags = 0, *active = device < 2, 0; }
int cuDevicePrimaryCtxRetain(intptr_t *handle, int device) { return faults += device >= 2, *handle = device + 1, 0; }
int cuCtxPushCurrent_v2(intptr_t handle) { return context = handle, 0; }
int cuCtxPopCurrent_v2(intptr_t *handle) { return *handle = context, context = 0, 0; }

int cuMemHostRegister_v2(char *start, size_t len, unsigned flags) {
  faults += !context || flags != 1 || holding(start, 1) >= 0;
  locked[registrations].start = start, locked[registrations].len = len;
  return registrations++, live_registrations++, 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  int before = capture_mode;
  return capture_mode = *mode, *mode = before, 0;
}

int cuMemHostUnregister(char *start) {
  int at = holding(start, 1);
  if (at < 0 || !context || capture_mode != RELAXED || msync(start, locked[at].len, MS_ASYNC)) return faults++, 1;
  return locked[at].len = 0, live_registrations--, 0;
}

static void note_thread(void) { records_off_the_main_thread += syscall(SYS_gettid) != getpid(); }

int cuCtxSynchronize(void) { return note_thread(), run_until(context, queued[context]), 0; }
int cuEventCreate(intptr_t *event, unsigned flags) { return (void)flags, events[*event = event_count++].context = context, live_events++, 0; }
int cuEventQuery(intptr_t event) { return done[events[event].context] < events[event].after ? NOT_READY : 0; }
int cuEventSynchronize(intptr_t event) { return run_until(events[event].context, events[event].after), 0; }
int cuEventDestroy_v2(intptr_t event) { return (void)event, live_events--, 0; }

#ifndef BEFORE_12_5
int cuCtxRecordEvent(intptr_t of, intptr_t event) {
  return note_thread(), faults += events[event].context != of, events[event].after = queued[of], 0;
}
#endif
