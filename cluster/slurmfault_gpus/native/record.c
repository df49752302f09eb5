#define _GNU_SOURCE
#include "record.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct card *cards;
static int descriptor, count = -1;

__attribute__((constructor)) static void map(void)
{
    descriptor = open("/run/slurmfault/gpus/record", O_RDWR | O_CLOEXEC);
    off_t size = lseek(descriptor, 0, SEEK_END);

    cards = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (cards != MAP_FAILED)
        count = size / sizeof *cards;
}

int granted(int indices[MOST_CARDS])
{
    struct rlimit bits;
    int found = 0;

    getrlimit(RLIMIT_LOCKS, &bits);
    for (int index = 0; index < count; index++)
        if (bits.rlim_cur >> index & 1)
            indices[found++] = index;
    return count < 0 ? -1 : found;
}

int is_held(const struct card *card, int slot)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (card - cards) * SLOTS + slot, .l_len = 1};

    return card->pids[slot] && !fcntl(descriptor, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

uint64_t used(struct card *card)
{
    uint64_t sum = card->taken;

    card->felt_taken += card->taken > 0;
    for (int slot = 0; slot < SLOTS; slot++)
        sum += is_held(card, slot) ? card->held[slot] : 0;
    return sum < card->total ? sum : card->total;
}

int meets_loss(struct card *card)
{
    card->felt_lost += card->lost;
    return card->lost;
}
