/* Put what the harness needs to know of a job, and no Slurm command shows, in its AdminComment.
 *
 * TimeLimit has to stop the clock's first jump at the job's --signal warning. And Slurm keeps no
 * record of an array task that is cancelled while it waits. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

const char plugin_name[] = "Record the warning's lead time and the array's indices";
const char plugin_type[] = "job_submit/warning";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

extern void slurm_xstrfmtcat(char **text, const char *format, ...);

int init(void) { return SLURM_SUCCESS; }
int fini(void) { return SLURM_SUCCESS; }
int job_modify(void) { return SLURM_SUCCESS; }

int job_submit(job_desc_msg_t *job)
{
    char **comment = &job->admin_comment;

    if (job->warn_signal && job->warn_time)
        slurm_xstrfmtcat(comment, "%swarn_time=%u", *comment ? " " : "", job->warn_time);
    if (job->array_inx)
        slurm_xstrfmtcat(comment, "%sarray=%s", *comment ? " " : "", job->array_inx);
    return SLURM_SUCCESS;
}
