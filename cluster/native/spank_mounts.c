/* Give every task a mount namespace of its own.
 *
 * MissingProc can then hide /proc from a job while slurmstepd keeps it. */
#define _GNU_SOURCE
#include <sched.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

SPANK_PLUGIN(slurmfault_mounts, 1);

int slurm_spank_task_init_privileged(spank_t spank, int argc, char **argv)
{
    uint32_t job;
    char marker[64];

    (void)argc;
    (void)argv;
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL)) {
        slurm_error("slurmfault: cannot make a mount namespace: %m");
        return -1;
    }
    /* A step that starts while the fault is in force must miss /proc too. */
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(marker, sizeof marker, "/run/slurmfault/hide-proc/%u", job);
    if (access(marker, F_OK) == 0)
        return mount("none", "/proc", "tmpfs", MS_RDONLY, NULL);
    return 0;
}
