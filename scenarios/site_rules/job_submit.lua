-- A site's own filter: a job in the GPU partition has to use a GPU.
function slurm_job_submit(job, partitions, uid)
    if job.partition == "gpu" and not string.find(job.tres_per_node or "", "gpu") then
        slurm.log_user("Jobs in the gpu partition must request a GPU with --gres")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, uid)
    return slurm.SUCCESS
end
