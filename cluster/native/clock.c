/* The cluster's wall clock: the real one plus an offset that all hosts share.
 *
 * /etc/ld.so.preload loads this into every program, so a stripped environment cannot escape it.
 * libfaketime would have to read a file at every call to notice a jump; this reads one mapped
 * word, and changes nothing while that word is zero. Monotonic clocks never move.
 * timestamps.c makes the times of files agree. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"

#define OFFSET_FILE "/srv/cluster/clock"

static struct cluster_clock unmoved;
const volatile struct cluster_clock *cluster_clock = &unmoved;

__attribute__((constructor)) static void map_offset(void)
{
    int saved = errno;
    int fd = getenv("SLURMFAULT_REAL_CLOCK") ? -1 : open(OFFSET_FILE, O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        void *word = mmap(NULL, sizeof *cluster_clock, PROT_READ, MAP_SHARED, fd, 0);
        if (word != MAP_FAILED)
            cluster_clock = word;
        close(fd);
    }
    errno = saved;
}

void *find_next(const char *name)
{
    /* On x86-64, dlsym alone may pick the obsolete pthread_cond_timedwait. */
    void *found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    if (!found)
        found = dlsym(RTLD_NEXT, name);
    return found;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int failed = NEXT(clock_gettime)(clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI))
        now->tv_sec += cluster_clock->offset;
    return failed;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    struct timeval *volatile given = now; /* declared non-null, yet callers do pass NULL */
    int failed = NEXT(gettimeofday)(now, zone);
    if (!failed && given)
        given->tv_sec += cluster_clock->offset;
    return failed;
}

int timespec_get(struct timespec *now, int base)
{
    int used = NEXT(timespec_get)(now, base);
    if (used == TIME_UTC)
        now->tv_sec += cluster_clock->offset;
    return used;
}

time_t time(time_t *stored)
{
    time_t now = NEXT(time)(NULL) + cluster_clock->offset;
    if (stored)
        *stored = now;
    return now;
}

/* The kernel keeps real time, so a deadline has to move back before it is waited for. */
struct timespec real(struct timespec deadline)
{
    if (deadline.tv_sec > EARLIEST_DATE)
        deadline.tv_sec -= cluster_clock->offset;
    return deadline;
}

#define WAIT_UNTIL(name, parameters, ...) \
    int name parameters \
    { \
        const struct timespec *volatile given = deadline; \
        struct timespec moved = given ? real(*given) : (struct timespec){0}; \
        return NEXT(name)(__VA_ARGS__, given ? &moved : given); \
    }
#define DEADLINE const struct timespec *deadline

WAIT_UNTIL(pthread_cond_timedwait, (pthread_cond_t *c, pthread_mutex_t *m, DEADLINE), c, m)
WAIT_UNTIL(pthread_cond_clockwait, (pthread_cond_t *c, pthread_mutex_t *m, clockid_t k, DEADLINE),
           c, m, k)
WAIT_UNTIL(pthread_mutex_timedlock, (pthread_mutex_t *m, DEADLINE), m)
WAIT_UNTIL(pthread_rwlock_timedrdlock, (pthread_rwlock_t *l, DEADLINE), l)
WAIT_UNTIL(pthread_rwlock_timedwrlock, (pthread_rwlock_t *l, DEADLINE), l)
WAIT_UNTIL(pthread_timedjoin_np, (pthread_t t, void **r, DEADLINE), t, r)
WAIT_UNTIL(sem_timedwait, (sem_t *s, DEADLINE), s)
WAIT_UNTIL(sem_clockwait, (sem_t *s, clockid_t k, DEADLINE), s, k)

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left)
{
    struct timespec moved = flags & TIMER_ABSTIME ? real(*until) : *until;
    return NEXT(clock_nanosleep)(clock, flags, &moved, left);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *timer, struct itimerspec *old)
{
    struct itimerspec moved = *timer;
    if (flags & TFD_TIMER_ABSTIME)
        moved.it_value = real(timer->it_value);
    return NEXT(timerfd_settime)(fd, flags, &moved, old);
}
