/* Let faults reach a job's tasks, and nothing else on the node.
 *
 * Every task gets a mount namespace of its own, so that MissingProc can hide /proc from it while
 * slurmstepd keeps it. A task of a job that is paused or restricted announces itself to the agent;
 * see agent/tasks.py. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

SPANK_PLUGIN(slurmfault_tasks, 1);

/* Returns once the agent has hung up, by when it traces this process. */
static void announce(uint32_t job)
{
    struct sockaddr_un agent = {AF_UNIX, "/run/slurmfault/task.sock"};
    int line = socket(AF_UNIX, SOCK_STREAM, 0);
    char nothing;

    if (connect(line, (struct sockaddr *)&agent, sizeof agent) == 0 && dprintf(line, "%u", job) > 0)
        while (read(line, &nothing, 1) < 0 && errno == EINTR)
            continue;
    close(line);
}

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
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(marker, sizeof marker, "/run/slurmfault/intercepted/%u", job);
    if (access(marker, F_OK) == 0)
        announce(job);
    return 0;
}
