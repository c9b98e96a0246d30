// Preloaded into a server under test, to give it a clock, a disk, a name server and a host name
// that a test controls through the file that SNOWFLAKE_CLOCK names.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

// Times are in nanoseconds.
static volatile struct {
    int64_t offset;
    int64_t fixed_time;   // or 0
    int64_t flush_time;   // negative to block flushes
    int64_t lookup_time;  // negative if lookups fail
    _Atomic int64_t flushes;
    _Atomic int64_t lookups;
    char host_name[64];
} * control;
static int (*real_clock)(clockid_t, struct timespec *);

static void attach(void) {
    const char *path = getenv("SNOWFLAKE_CLOCK");
    const int file = path != NULL ? open(path, O_RDWR) : -1;
    control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (control == MAP_FAILED)
        abort();
    close(file);
    real_clock = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t id, struct timespec *tp) {
    const int64_t second = 1000000000;
    if (real_clock == NULL)
        attach();
    const int result = real_clock(id, tp);
    if (id == CLOCK_REALTIME) {
        const int64_t fixed = control->fixed_time;
        const int64_t now =
            fixed != 0 ? fixed : tp->tv_sec * second + tp->tv_nsec + control->offset;
        *tp = (struct timespec){now / second, now % second};
    }
    return result;
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *tv = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *timer) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (timer != NULL)
        *timer = now.tv_sec;
    return now.tv_sec;
}

int fdatasync(int fildes) {
    control->flushes++;
    int64_t delay = 0;
    while ((delay = control->flush_time) < 0)
        usleep(1000);
    usleep(delay / 1000);
    return fsync(fildes);
}

int gethostname(char *name, size_t len) {
    if (real_clock == NULL)
        attach();
    return memccpy(name, (const char *)control->host_name, '\0', len) != NULL ? 0 : -1;
}

// store.test is 127.0.0.1.  twice.test is first 127.0.0.2, where nothing listens, and then that.
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
    __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (name == NULL || strstr(name, ".test") == NULL)
        return real(name, service, req, pai);

    control->lookups++;
    const int64_t delay = control->lookup_time;
    if (delay < 0)
        return EAI_AGAIN;
    usleep(delay / 1000);
    if (strcmp(name, "twice.test") != 0)
        return real("127.0.0.1", service, req, pai);
    const int result = real("127.0.0.2", service, req, pai);
    return result != 0 ? result : real("127.0.0.1", service, req, &(*pai)->ai_next);
}
