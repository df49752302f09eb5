/* The record of a node's GPUs, as record.py lays it out and explains it. */
#include <stdint.h>

#define SLOTS 64
#define MOST_CARDS 63
#define DRIVER "570.0"
#define CUDA 12080
#define MAJOR 8
#define MINOR 0

#define REQUIRE(status) do { int refusal = status; if (refusal) return refusal; } while (0)
#define ALSO(name, other) extern __typeof__(other) name __attribute__((alias(#other)))

struct card {
    char name[96], uuid[48];
    uint64_t total, taken, lost, ecc_errors;
    uint64_t felt_taken, felt_lost, felt_ecc_errors;
    uint64_t pids[SLOTS], held[SLOTS];
};

#pragma GCC visibility push(hidden)
extern struct card *cards;

/* Fills in the node's numbers of this process's GPUs. Returns their count, or -1 without a record. */
int granted(int indices[MOST_CARDS]);
int is_held(const struct card *card, int slot);
uint64_t used(struct card *card);
/* Whether the card is lost. Its caller has then felt that. */
int meets_loss(struct card *card);
#pragma GCC visibility pop
