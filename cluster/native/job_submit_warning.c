/* Put what the harness needs to know of a job, and no Slurm command shows, in its AdminComment.
 *
 * TimeLimit has to stop the clock's first jump at the job's --signal warning. And Slurm keeps no
 * record of an array task that is cancelled while it waits.
 *
 * Also refuse a job that an imported site would take, if it asks for more nodes than are real. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <string.h>

const char plugin_name[] = "Record the warning's lead time and the array's indices";
const char plugin_type[] = "job_submit/warning";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

extern void slurm_xstrfmtcat(char **text, const char *format, ...);

/* slurmctld reads SchedulerParameters in its first pass, and puts that off by this variable's
 * stock 3 s. Each test's first job would wait for that. */
extern int batch_sched_delay __attribute__((weak));

int init(void)
{
    if (&batch_sched_delay)
        batch_sched_delay = 0;
    return SLURM_SUCCESS;
}

int fini(void) { return SLURM_SUCCESS; }
int job_modify(void) { return SLURM_SUCCESS; }

/* slurm_conf.real_nodes writes that file. */
static int lacks_real_nodes(const job_desc_msg_t *job, char **message)
{
    FILE *table = fopen("/etc/slurmfault/real-nodes", "re");
    unsigned asked = job->min_nodes == NO_VAL ? 1 : job->min_nodes, real, allowed, is_default;
    char name[256];
    int lacks = 0;

    while (table && !lacks && fscanf(table, "%255s %u %u %u", name, &real, &allowed, &is_default) == 4)
        lacks = (job->partition ? !strcmp(job->partition, name) : is_default) && real < asked &&
                asked <= allowed;
    if (table)
        fclose(table);
    if (lacks)
        slurm_xstrfmtcat(message,
                         "%sslurmfault: this job fits the site, but not its real nodes: it needs %u, "
                         "and the partition %s has %u. Ask for fewer, or import the site with more "
                         "(nodes=N, or --nodes N).",
                         *message ? "\n" : "", asked, name, real);
    return lacks;
}

int job_submit(job_desc_msg_t *job, uint32_t user, char **message)
{
    char **comment = &job->admin_comment;

    (void)user;
    if (lacks_real_nodes(job, message))
        return ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE;
    if (job->warn_signal)
        slurm_xstrfmtcat(comment, "%swarn_time=%u warn_signal=%u warn_shell=%d", *comment ? " " : "",
                         job->warn_time, job->warn_signal, !!(job->warn_flags & KILL_JOB_BATCH));
    if (job->array_inx)
        slurm_xstrfmtcat(comment, "%sarray=%s", *comment ? " " : "", job->array_inx);
    return SLURM_SUCCESS;
}
