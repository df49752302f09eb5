/* The times of files, by the cluster's clock.
 *
 * The kernel stamps files with real time, and they stay stored so. A stamp that is read gains the
 * offset that held when it was made, and one that a program sets loses it. So a file keeps its date
 * through a jump, on every filesystem, and a program that escapes the moved clock still finds that
 * a new file is new. */
#define _GNU_SOURCE
#define __NO_INLINE__ 1 /* or the headers of glibc before 2.33 define stat themselves */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>

#include "clock.h"

/* A date that a jump has skipped has no real time. It is stored this much earlier, before 1970. */
#define SKIPPED (INT64_C(1) << 31)
#define BILLION 1000000000

static int is_before(struct timespec time, int64_t nanoseconds)
{
    int64_t seconds = nanoseconds / BILLION;
    return time.tv_sec < seconds || (time.tv_sec == seconds && time.tv_nsec < nanoseconds % BILLION);
}

/* The agent lists a jump just before it makes it. */
static int is_made(int jump)
{
    int64_t offset = jump < MOST_JUMPS ? cluster_clock->jumps[jump].offset : 0;
    return offset && offset <= cluster_clock->offset;
}

static int64_t offset_at(struct timespec time)
{
    int64_t offset = 0;
    for (int jump = 0; is_made(jump) && !is_before(time, cluster_clock->jumps[jump].since); jump++)
        offset = cluster_clock->jumps[jump].offset;
    return offset;
}

/* A stamp after the file's last change was set by a program, under the offset of that change. */
static int64_t shift(struct timespec stamp, struct timespec changed)
{
    int64_t first = cluster_clock->jumps[0].since / BILLION - SKIPPED;

    if (stamp.tv_sec >= first && stamp.tv_sec <= changed.tv_sec + cluster_clock->offset - SKIPPED)
        return SKIPPED;
    return offset_at(stamp.tv_sec > changed.tv_sec ? changed : stamp);
}

static struct timespec stored(struct timespec date)
{
    struct timespec time = date;

    if (date.tv_nsec == UTIME_NOW || date.tv_nsec == UTIME_OMIT)
        return date;
    for (int jump = 0; is_made(jump) && !is_before(time, cluster_clock->jumps[jump].since); jump++) {
        time.tv_sec = date.tv_sec - cluster_clock->jumps[jump].offset;
        if (is_before(time, cluster_clock->jumps[jump].since))
            return (struct timespec){date.tv_sec - SKIPPED, date.tv_nsec};
    }
    return time;
}

/* Reading a file sets its access time, and leaves its change time. */
static int64_t shift_of_access(struct timespec stamp, struct timespec changed)
{
    return shift(stamp, stamp.tv_sec > changed.tv_sec ? stamp : changed);
}

static void move_stat(struct stat *status)
{
    status->st_atime += shift_of_access(status->st_atim, status->st_ctim);
    status->st_mtime += shift(status->st_mtim, status->st_ctim);
    status->st_ctime += offset_at(status->st_ctim);
}

#define TIMESPEC(stamp) ((struct timespec){(stamp).tv_sec, (stamp).tv_nsec})

static void move_statx(struct statx *status)
{
    struct timespec changed =
        TIMESPEC(status->stx_mask & STATX_CTIME ? status->stx_ctime : status->stx_mtime);

    status->stx_atime.tv_sec += shift_of_access(TIMESPEC(status->stx_atime), changed);
    status->stx_mtime.tv_sec += shift(TIMESPEC(status->stx_mtime), changed);
    status->stx_ctime.tv_sec += offset_at(TIMESPEC(status->stx_ctime));
    status->stx_btime.tv_sec += offset_at(TIMESPEC(status->stx_btime));
}

/* Allocators make system calls as they start, when dlsym must not be called, as it allocates. */
static long enter_kernel(long number, const long argument[6])
{
#ifdef __x86_64__
    register long fourth __asm__("r10") = argument[3], fifth __asm__("r8") = argument[4],
                  sixth __asm__("r9") = argument[5];
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(argument[0]), "S"(argument[1]), "d"(argument[2]),
                       "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    if ((unsigned long)result < -4095UL)
        return result;
    errno = -result;
    return -1;
#else
    return NEXT(syscall)(number, argument[0], argument[1], argument[2], argument[3], argument[4],
                         argument[5]);
#endif
}

static int waits_for_a_date(int operation)
{
    return operation & FUTEX_CLOCK_REALTIME && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

static long call_moved(long number, long argument[6])
{
    struct timespec times[2];
    long result;

    if (!cluster_clock->offset)
        return enter_kernel(number, argument);
    if (number == SYS_utimensat && argument[2]) {
        times[0] = stored(((const struct timespec *)argument[2])[0]);
        times[1] = stored(((const struct timespec *)argument[2])[1]);
        argument[2] = (long)times;
    } else if (number == SYS_futex && argument[3] && waits_for_a_date(argument[1])) {
        times[0] = real(*(const struct timespec *)argument[3]);
        argument[3] = (long)times;
    }
    if ((result = enter_kernel(number, argument)))
        return result;
    if (number == SYS_fstat)
        move_stat((struct stat *)argument[1]);
    else if (number == SYS_newfstatat)
        move_stat((struct stat *)argument[2]);
    else if (number == SYS_statx)
        move_statx((struct statx *)argument[4]);
    else if (number == SYS_clock_gettime && (clockid_t)argument[0] == CLOCK_REALTIME)
        ((struct timespec *)argument[1])->tv_sec += cluster_clock->offset;
    return 0;
}

/* libuv, and so Node.js and Julia, call statx this way, and libstdc++ its timed waits. */
long syscall(long number, ...)
{
    long argument[6];
    va_list given;

    va_start(given, number);
    for (int index = 0; index < 6; index++)
        argument[index] = va_arg(given, long);
    va_end(given);
    return call_moved(number, argument);
}

#define CALL(name, ...) call_moved(SYS_##name, (long[6]){__VA_ARGS__})
#define STAT(directory, path, flags) CALL(newfstatat, directory, (long)path, (long)status, flags)

/* By assembler names, as the headers of each glibc declare these in another way. A program that
 * was built before glibc 2.33 calls those with a version, of which a 64-bit machine has one. */
#define EXPORT(name, ...) \
    int moved_##name(__VA_ARGS__) __asm__(#name); \
    int moved_##name##64(__VA_ARGS__) __asm__(#name "64") __attribute__((alias(#name))); \
    int moved_##name(__VA_ARGS__)
#define PATH const char *path, struct stat *status
#define VERSION int version __attribute__((unused))

EXPORT(stat, PATH) { return STAT(AT_FDCWD, path, 0); }
EXPORT(lstat, PATH) { return STAT(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW); }
EXPORT(fstat, int fd, struct stat *status) { return CALL(fstat, fd, (long)status); }
EXPORT(fstatat, int directory, PATH, int flags) { return STAT(directory, path, flags); }
EXPORT(__xstat, VERSION, PATH) { return STAT(AT_FDCWD, path, 0); }
EXPORT(__lxstat, VERSION, PATH) { return STAT(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW); }
EXPORT(__fxstat, VERSION, int fd, struct stat *status) { return CALL(fstat, fd, (long)status); }
EXPORT(__fxstatat, VERSION, int directory, PATH, int flags) { return STAT(directory, path, flags); }

int statx(int directory, const char *restrict path, int flags, unsigned mask,
          struct statx *restrict status)
{
    return CALL(statx, directory, (long)path, flags, mask, (long)status);
}

int utimensat(int directory, const char *path, const struct timespec times[2], int flags)
{
    return CALL(utimensat, directory, (long)path, (long)times, flags);
}

int futimens(int fd, const struct timespec times[2])
{
    return fd < 0 ? NEXT(futimens)(fd, times) : CALL(utimensat, fd, 0, (long)times, 0);
}

static int set_times(int directory, const char *path, const struct timeval given[2], int flags)
{
    struct timespec times[2];

    for (int index = 0; given && index < 2; index++)
        times[index] = (struct timespec){given[index].tv_sec, given[index].tv_usec * 1000};
    return CALL(utimensat, directory, (long)path, given ? (long)times : 0, flags);
}

#define TIMES const struct timeval times[2]

int utimes(const char *path, TIMES) { return set_times(AT_FDCWD, path, times, 0); }
int lutimes(const char *path, TIMES) { return set_times(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW); }
int futimes(int fd, TIMES) { return set_times(fd, NULL, times, 0); }
int futimesat(int directory, const char *path, TIMES) { return set_times(directory, path, times, 0); }

int utime(const char *path, const struct utimbuf *given)
{
    struct timeval times[2] = {{given ? given->actime : 0, 0}, {given ? given->modtime : 0, 0}};
    return set_times(AT_FDCWD, path, given ? times : NULL, 0);
}
