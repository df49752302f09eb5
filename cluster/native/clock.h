/* The file that all hosts map, and that agent/clock.py writes. */
#include <stdint.h>

#define MOST_JUMPS 4095
#define HIDDEN __attribute__((visibility("hidden")))
/* A deadline above this is a date, and one below is an uptime. A condition variable does not
 * tell which clock it uses. */
#define EARLIEST_DATE 1000000000

struct jump {
    int64_t since;  /* real time, in nanoseconds */
    int64_t offset; /* in seconds, from then on; 0 ends the list */
};

struct cluster_clock {
    int64_t offset;
    int64_t unused;
    struct jump jumps[MOST_JUMPS];
};

HIDDEN extern const volatile struct cluster_clock *cluster_clock;
HIDDEN void *find_next(const char *name);
HIDDEN struct timespec real(struct timespec deadline);

/* Looked up at first use: other libraries' constructors read the time before ours has run. */
#define NEXT(name) \
    ({ static __typeof__(name) *next; next ? next : (next = find_next(#name)); })
