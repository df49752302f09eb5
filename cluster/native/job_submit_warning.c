/* Put a job's --signal lead time in its AdminComment.
 *
 * TimeLimit has to stop the clock's first jump at the warning, and no Slurm command shows when
 * that is. */
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

const char plugin_name[] = "Record the warning signal's lead time";
const char plugin_type[] = "job_submit/warning";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

extern char *slurm_xstrdup_printf(const char *format, ...);

int init(void) { return SLURM_SUCCESS; }
int fini(void) { return SLURM_SUCCESS; }
int job_modify(void) { return SLURM_SUCCESS; }

int job_submit(job_desc_msg_t *job)
{
    if (job->warn_signal && job->warn_time && !job->admin_comment)
        job->admin_comment = slurm_xstrdup_printf("warn_time=%u", job->warn_time);
    return SLURM_SUCCESS;
}
