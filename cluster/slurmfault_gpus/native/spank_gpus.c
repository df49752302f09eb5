/* Confine a task to its GPUs, and number them from 0, as ConstrainDevices does on a real site.
 *
 * They are noted as the bits of RLIMIT_LOCKS. Linux ignores that limit, and every child inherits it
 * whatever becomes of its environment. Outside a job it is unlimited, which stands for all GPUs. */
#include "record.h"
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

SPANK_PLUGIN(slurmfault_gpus, 1);

static const char VISIBLE[] = "CUDA_VISIBLE_DEVICES";

static int has(spank_t spank, const char *name)
{
    char value[256];

    return spank_getenv(spank, name, value, sizeof value) == ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    char given[256] = "", renumbered[256] = "", *rest;
    struct rlimit bits = {0, RLIM_INFINITY};
    int count = 0;

    (void)argc;
    (void)argv;
    /* Slurm 20.11 leaves the submitter's own value to a job without GPUs. */
    if (has(spank, "SLURM_JOB_GPUS") || has(spank, "SLURM_STEP_GPUS"))
        spank_getenv(spank, VISIBLE, given, sizeof given);
    for (char *word = strtok_r(given, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
        unsigned index;

        if (sscanf(word, "%u", &index) != 1 || index >= MOST_CARDS || count == MOST_CARDS)
            break;
        bits.rlim_cur |= (rlim_t)1 << index;
        sprintf(strchr(renumbered, 0), count ? ",%d" : "%d", count);
        count++;
    }
    if (count)
        spank_setenv(spank, VISIBLE, renumbered, 1);
    return setrlimit(RLIMIT_LOCKS, &bits);
}
