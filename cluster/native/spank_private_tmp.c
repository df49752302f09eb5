/* Give each attempt of a job a /tmp and a /dev/shm of its own, and remove them when it ends.
 *
 * Slurm's own job_container/tmpfs does the same, but not every release has it. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

SPANK_PLUGIN(slurmfault_private_tmp, 1);

static int cover(const char *folder, uint32_t job)
{
    char own[64];

    snprintf(own, sizeof own, "%s/.job-%u", folder, job);
    if (mkdir(own, 0700) && errno != EEXIST)
        return -1;
    return chmod(own, 01777) || mount(own, folder, NULL, MS_BIND, NULL);
}

/* In slurmstepd, so that what it makes in /tmp for the tasks, as PMIx does, is theirs to see. */
int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    uint32_t job;

    (void)argc;
    (void)argv;
    if (spank_context() != S_CTX_REMOTE)
        return 0;
    spank_get_item(spank, S_JOB_ID, &job);
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
        cover("/tmp", job) || cover("/dev/shm", job)) {
        slurm_error("slurmfault: cannot give the job its own /tmp: %m");
        return -1;
    }
    return 0;
}

int slurm_spank_job_epilog(spank_t spank, int argc, char **argv)
{
    uint32_t job;
    char command[96];

    (void)argc;
    (void)argv;
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(command, sizeof command, "/bin/rm -rf /tmp/.job-%u /dev/shm/.job-%u", job, job);
    if (system(command))
        slurm_error("slurmfault: cannot remove the job's own /tmp");
    return 0;
}
